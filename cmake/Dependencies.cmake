# The libraries that both the client and the server use.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_program(KILN_PROTOC protoc REQUIRED)
find_program(KILN_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# GRPC_LIBRARIES names gRPC with Protobuf, Abseil, RE2 and OpenSSL. pkg_check_modules is not used,
# because it runs pkg-config many times, and with Debian 13's Abseil each run takes seconds.
if(NOT GRPC_LIBRARY_FLAGS)
  execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --static --libs-only-l grpc++ protobuf re2
    libcares openssl zlib absl_statusor absl_flat_hash_map absl_cleanup
    OUTPUT_VARIABLE flags OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(GRPC_LIBRARY_FLAGS ${flags} CACHE INTERNAL "")
endif()
separate_arguments(GRPC_LIBRARIES UNIX_COMMAND ${GRPC_LIBRARY_FLAGS})
list(TRANSFORM GRPC_LIBRARIES REPLACE "^-l" "")
list(REMOVE_DUPLICATES GRPC_LIBRARIES)
list(REMOVE_ITEM GRPC_LIBRARIES pthread dl rt m resolv atomic)

# kiln_static_grpc links their static archives, because loading the shared libraries takes longer
# than a whole compile.
set(archives)
foreach(name IN LISTS GRPC_LIBRARIES)
  find_library(KILN_ARCHIVE_${name} lib${name}.a REQUIRED)
  mark_as_advanced(KILN_ARCHIVE_${name})
  list(APPEND archives ${KILN_ARCHIVE_${name}})
endforeach()
list(JOIN archives "," archives)
add_library(kiln_static_grpc INTERFACE)
target_link_libraries(kiln_static_grpc INTERFACE "$<LINK_GROUP:RESCAN,${archives}>"
  Threads::Threads)

# kiln_generate_protos(TARGET ROOT dir OUTPUT_DIR dir [GRPC] PROTOS files...)
# Adds generated code to TARGET. The files are named relative to ROOT, and can
# import Kiln's API.
function(kiln_generate_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "ROOT;OUTPUT_DIR" "PROTOS")
  file(GLOB api ${PROJECT_SOURCE_DIR}/proto/kiln/v1/*.proto)
  foreach(proto IN LISTS arg_PROTOS)
    string(REGEX REPLACE "\\.proto$" "" stem ${arg_OUTPUT_DIR}/${proto})
    if(arg_GRPC)
      string(APPEND stem .grpc)
      set(generator --grpc_out=${arg_OUTPUT_DIR} --plugin=protoc-gen-grpc=${KILN_GRPC_PLUGIN})
    else()
      set(generator --cpp_out=${arg_OUTPUT_DIR})
    endif()
    add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND ${KILN_PROTOC} ${generator} -I${arg_ROOT} -I${PROJECT_SOURCE_DIR}/proto ${proto}
      DEPENDS ${arg_ROOT}/${proto} ${api} VERBATIM)
    target_sources(${target} PRIVATE ${stem}.pb.cc ${stem}.pb.h)
    set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w
      SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()
