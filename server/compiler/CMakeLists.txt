# What the compiler's callers need. No LLVM.
add_library(kiln_task STATIC location_table.cc)
kiln_generate_protos(kiln_task ROOT ${PROJECT_SOURCE_DIR} OUTPUT_DIR ${PROJECT_BINARY_DIR}
  PROTOS server/compiler/task.proto)
target_link_libraries(kiln_task PUBLIC kiln_common)

include(StaticLlvm)
add_library(kiln_compiler STATIC
  compiler.cc package.cc pipeline.cc unit.cc
  backend/amd.cc backend/amd_assembler.cc backend/amd_chunks.cc backend/amd_libraries.cc
  backend/amd_reports.cc backend/backend.cc backend/foreign.cc backend/join.cc backend/nvidia.cc
  backend/nvidia_flags.cc backend/nvidia_log.cc backend/target_checks.cc
  front/device_modules.cc front/launches.cc front/locations.cc front/openmp.cc front/pass_lists.cc
  front/reader.cc front/split.cc
  passes/checks.cc passes/link.cc passes/llvm_passes.cc passes/lower.cc passes/parts.cc
  passes/probe.cc passes/rewrite_gpu.cc passes/rewrite_math.cc passes/rewrite_messages.cc
  passes/rewrite_vector.cc passes/rewrites.cc passes/text_lines.cc passes/translate.cc
  policy/ir_rules.cc policy/policy_hooks.cc policy/rules.cc policy/schedule.cc policy/stage_io.cc
  policy/text_rules.cc
  support/code_generator.cc support/crash_guard.cc support/dialects.cc support/hermetic.cc
  support/library_slices.cc support/listing.cc support/locator.cc support/names.cc
  support/parallel.cc support/serialize.cc support/session.cc support/workspace.cc)
target_precompile_headers(kiln_compiler PRIVATE pch.h)
target_link_libraries(kiln_compiler PUBLIC kiln_task PRIVATE kiln_static_llvm)
if(TARGET kiln_cuda)
  target_sources(kiln_compiler PRIVATE backend/nvidia_tools.cc)
  target_link_libraries(kiln_compiler PRIVATE kiln_cuda)
else()
  target_sources(kiln_compiler PRIVATE backend/nvidia_tools_absent.cc)
endif()

# nvPTXCompiler has old-style constructors (.ctors), which lld and mold do not run.
target_link_options(kiln_compiler INTERFACE -fuse-ld=gold LINKER:--gc-sections)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS support/hermetic.cc)
file(READ support/hermetic.cc source)
string(REGEX MATCHALL "KILN_REPLACES\\(\"[A-Za-z0-9_]+" replaced "${source}")
list(TRANSFORM replaced REPLACE ".*\"" "LINKER:--wrap=")
target_link_options(kiln_compiler INTERFACE ${replaced})
