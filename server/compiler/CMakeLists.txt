# What the compiler's callers need. No LLVM.
add_library(kiln_task STATIC location_table.cc)
kiln_generate_protos(kiln_task ROOT ${PROJECT_SOURCE_DIR} OUTPUT_DIR ${PROJECT_BINARY_DIR}
  PROTOS server/compiler/task.proto)
target_link_libraries(kiln_task PUBLIC kiln_common)
