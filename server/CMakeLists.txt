add_subdirectory(compiler)

find_package(spdlog REQUIRED)
find_package(prometheus-cpp REQUIRED)
pkg_check_modules(KILN_SERVER_LIBS REQUIRED IMPORTED_TARGET hiredis libcurl libseccomp libxxhash
  sqlite3)
find_library(KILN_CIVETWEB civetweb REQUIRED)
find_library(KILN_MIMALLOC mimalloc REQUIRED)
find_library(KILN_GRPC_REFLECTION libgrpc++_reflection.a REQUIRED)

# The parts that hold no concurrency of their own. The tests' sanitized daemons reuse them.
add_library(kiln_server_base STATIC base/log.cc base/memory.cc flags.cc pool/cpus.cc
  pool/system_code.cc)
kiln_generate_protos(kiln_server_base ROOT ${PROJECT_SOURCE_DIR} OUTPUT_DIR ${PROJECT_BINARY_DIR}
  PROTOS server/cache/entry.proto server/pool/worker.proto)
target_compile_options(kiln_server_base PUBLIC -Wthread-safety)
target_link_libraries(kiln_server_base PUBLIC kiln_task kiln_grpc spdlog::spdlog
  prometheus-cpp::core PkgConfig::KILN_SERVER_LIBS ${KILN_CIVETWEB})

# The pool, the cache and the service. A program that links them supplies a compiler.
add_library(kiln_server STATIC
  cache/cache.cc
  cache/disk_store.cc
  cache/http_store.cc
  cache/key.cc
  cache/memory_store.cc
  cache/shared_store.cc
  cache/tier.cc
  cache/valkey_store.cc
  pool/channel.cc
  pool/executor.cc
  pool/pool.cc
  pool/process_executor.cc
  pool/sandbox.cc
  pool/thread_executor.cc
  pool/worker_main.cc
  pool/worker_process.cc
  service/access.cc
  service/admission.cc
  service/call_log.cc
  service/compilation.cc
  service/compile_calls.cc
  service/dispatcher.cc
  service/division.cc
  service/engine.cc
  service/explain.cc
  service/http_port.cc
  service/metrics.cc
  service/policy_reload.cc
  service/product.cc
  service/response_builder.cc
  service/server.cc
  service/toolchain.cc
  service/unix_listener.cc)
target_link_libraries(kiln_server PUBLIC kiln_server_base)
target_precompile_headers(kiln_server PRIVATE <algorithm> <condition_variable> <filesystem>
  <functional> <thread> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <server/cache/entry.pb.h>)

add_executable(kilnd main.cc old_glibc.cc)
# mimalloc replaces malloc and operator new by being loaded before the C and C++ libraries.
target_link_libraries(kilnd PRIVATE ${KILN_MIMALLOC} kiln_server kiln_compiler
  ${KILN_GRPC_REFLECTION} kiln_static_grpc)
# A position-independent program would relocate LLVM at the start of every worker. That takes
# time, and makes private copies of pages that the workers can otherwise share.
target_link_options(kilnd PRIVATE -no-pie LINKER:--gc-sections)
# This makes the search path an RPATH. Unlike a RUNPATH, it also serves the libraries' own
# dependencies, and it comes before LD_LIBRARY_PATH, which often names another CUDA.
target_link_options(kilnd PRIVATE LINKER:--disable-new-dtags)
set_target_properties(kilnd PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "$ORIGIN/../lib/kiln")
list(JOIN KILN_REDIRECTED "," redirected)
add_custom_command(TARGET kilnd POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:kilnd> -DSYMBOLS=${redirected}
    -P ${PROJECT_SOURCE_DIR}/cmake/CheckRedirects.cmake)
