add_executable(server_test server_test.cc)
target_link_libraries(server_test PRIVATE kiln_server kiln_static_grpc GTest::gmock_main)
target_link_options(server_test PRIVATE -fuse-ld=lld)
add_test(NAME unit.server COMMAND server_test)

# kilnd_asan and kilnd_tsan: the daemon around a fake compiler, with the pool, the cache and
# the service instrumented. They load gRPC as shared libraries, so that a sanitizer can tell
# its uninstrumented code from ours.
get_target_property(sources kiln_server SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/server/)
function(kiln_add_sanitized_daemon name sanitizers)
  add_executable(${name} ${sources} ${PROJECT_SOURCE_DIR}/server/main.cc fake_compiler.cc ${ARGN})
  target_compile_options(${name} PRIVATE -fsanitize=${sanitizers} -fno-sanitize-recover=all -O0
    -gline-tables-only)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers} -fuse-ld=lld)
  target_link_libraries(${name} PRIVATE kiln_server_base grpc++_reflection ${GRPC_LIBRARIES})
  # One translation unit parses the heavy headers once.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    EXPORT_COMPILE_COMMANDS OFF)
endfunction()
kiln_add_sanitized_daemon(kilnd_asan address,undefined)
kiln_add_sanitized_daemon(kilnd_tsan thread tsan_support.cc)
target_link_options(kilnd_tsan PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/local_templates.map)
set(libraries ${GRPC_LIBRARIES})
list(FILTER libraries INCLUDE REGEX "^(grpc|gpr|absl_|ssl|crypto)")
list(REMOVE_DUPLICATES libraries)
list(TRANSFORM libraries REPLACE ".+" "called_from_lib:lib\\0.so")
list(JOIN libraries "\\n" suppressions)
set_source_files_properties(tsan_support.cc PROPERTIES
  COMPILE_DEFINITIONS "KILN_TSAN_SUPPRESSIONS=\"${suppressions}\\n\"")

# Never built: it gives clang-tidy the flags of the files that are compiled only as above.
add_library(sanitized_daemon_sources OBJECT EXCLUDE_FROM_ALL fake_compiler.cc tsan_support.cc)
