# The library. Like kiln_grpc, it leaves the choice of gRPC's runtime to each program.
add_library(kiln_client STATIC
  address.cc attachments.cc channel.cc client.cc compile_call.cc connection.cc
  local_daemon.cc named_files.cc request_files.cc suspension.cc unix_socket.cc
  upstream_options.cc)
target_link_libraries(kiln_client PUBLIC kiln_grpc kiln_common)
target_precompile_headers(kiln_client PRIVATE <filesystem> <future> <absl/status/statusor.h>
  <absl/strings/str_cat.h> <kiln/v1/kiln.grpc.pb.h>)

add_library(kiln_cli STATIC
  cli/chunks.cc cli/command_line.cc cli/compile.cc cli/console.cc cli/content.cc cli/depfile.cc
  cli/destination.cc cli/diagnostics.cc cli/diff.cc cli/file_writer.cc cli/flags.cc
  cli/hook_command.cc cli/json.cc cli/kernel_report.cc cli/opt_passes.cc cli/process.cc
  cli/python_bridge.cc cli/reporter.cc cli/run.cc cli/source.cc
  cli/tables.cc cli/worker.cc cli/worker_channel.cc
  cli/weights/bytecode.cc cli/weights/held_weights.cc cli/weights/text.cc cli/weights/weight.cc)
kiln_generate_protos(kiln_cli ROOT ${PROJECT_SOURCE_DIR} OUTPUT_DIR ${PROJECT_BINARY_DIR}
  PROTOS client/cli/worker_protocol.proto)
target_link_libraries(kiln_cli PUBLIC kiln_client)
target_precompile_headers(kiln_cli REUSE_FROM kiln_client)

add_executable(kiln cli/main.cc)
add_executable(kiln-ptxas ptxas/arguments.cc ptxas/main.cc)
# A cached compile takes less time than the dynamic loader would, so these programs are static
# and at a fixed address. Host names are resolved by c-ares, which needs no NSS modules.
foreach(program kiln kiln-ptxas)
  target_link_libraries(${program} PRIVATE kiln_cli kiln_static_grpc)
  set_target_properties(${program} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_link_options(${program} PRIVATE -static -fuse-ld=lld LINKER:--gc-sections)
endforeach()
# Whoever builds the CLI gets both.
add_dependencies(kiln kiln-ptxas)

add_subdirectory(python)
