# What the compiler's callers need. No LLVM.
add_library(kiln_task STATIC locate/location_table.cc)
kiln_generate_protos(kiln_task ROOT ${PROJECT_SOURCE_DIR} OUTPUT_DIR ${PROJECT_BINARY_DIR}
  PROTOS server/compiler/task.proto)
target_link_libraries(kiln_task PUBLIC kiln_common)

include(StaticLlvm)
add_library(kiln_compiler STATIC
  attempt.cc compiler.cc launch_facts.cc leaves.cc package.cc pieces.cc pipeline.cc unit.cc
  unit_output.cc
  backend/foreign.cc backend/target_checks.cc backend/vendors.cc
  backend/amd/amd.cc backend/amd/block_sizes.cc backend/amd/bundle.cc backend/amd/descriptors.cc
  backend/amd/libraries.cc backend/amd/lowering.cc backend/amd/metadata.cc backend/amd/operations.cc
  backend/amd/repairs.cc backend/amd/settings.cc backend/amd/tools.cc backend/amd/versions.cc
  backend/nvidia/atomics.cc backend/nvidia/cubin.cc backend/nvidia/log.cc backend/nvidia/lowering.cc
  backend/nvidia/matrices.cc backend/nvidia/nvidia.cc backend/nvidia/ptx_calls.cc
  backend/nvidia/repairs.cc backend/nvidia/targets.cc backend/nvidia/warpgroups.cc
  front/bundles.cc front/launch_sizes.cc front/launches.cc front/openmp.cc front/options.cc
  front/split.cc
  ir/builder.cc ir/call_graph.cc ir/device_modules.cc ir/kernels.cc ir/link.cc ir/llvm_passes.cc
  ir/mlir_passes.cc ir/pass_lists.cc ir/reader.cc ir/verifier_guard.cc
  locate/line_tables.cc locate/listing.cc locate/locations.cc locate/locator.cc locate/probe.cc
  locate/ptx_syntax.cc locate/text_lines.cc
  lower/checks.cc lower/collectives.cc lower/float_bits.cc lower/lower.cc lower/math.cc
  lower/memory.cc lower/mend.cc lower/messages.cc lower/reductions.cc lower/single_lane.cc
  lower/small_floats.cc lower/vector.cc lower/wave.cc
  policy/ir_rules.cc policy/policy_hooks.cc policy/rules.cc policy/schedule.cc policy/stage_io.cc
  policy/stage_text.cc policy/text_rules.cc
  runtime/code_generator.cc runtime/crash_guard.cc runtime/dialects.cc runtime/hermetic.cc
  runtime/library_slices.cc runtime/names.cc runtime/serialize.cc runtime/session.cc
  runtime/warm_context.cc runtime/workspace.cc
  translate/checks.cc translate/data_layout.cc translate/repairs.cc translate/translate.cc
  translate/user_libraries.cc)
target_precompile_headers(kiln_compiler PRIVATE pch.h)
target_link_libraries(kiln_compiler PUBLIC kiln_task PRIVATE kiln_static_llvm)
if(TARGET kiln_cuda)
  target_sources(kiln_compiler PRIVATE backend/nvidia/tools.cc)
  # Only this file sees CUDA's headers, so that changing the toolkit recompiles nothing else. An
  # upgrade can leave the headers older than the object, so it also depends on the new copies.
  set_source_files_properties(backend/nvidia/tools.cc PROPERTIES
    COMPILE_OPTIONS -isystem${KILN_CUDA_INCLUDE} OBJECT_DEPENDS "${KILN_CUDA_COPIES}")
  target_link_libraries(kiln_compiler PRIVATE kiln_cuda)
else()
  target_sources(kiln_compiler PRIVATE backend/nvidia/tools_absent.cc)
endif()

# nvPTXCompiler has old-style constructors (.ctors), which lld and mold do not run.
target_link_options(kiln_compiler INTERFACE -fuse-ld=gold LINKER:--gc-sections)

# The functions that the link redirects. See runtime/hermetic.h.
set(redirected)
foreach(file runtime/hermetic.cc runtime/warm_context.cc)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} source)
  string(REGEX MATCHALL "KILN_REPLACES\\(\"[A-Za-z0-9_]+" found "${source}")
  list(TRANSFORM found REPLACE ".*\"" "")
  list(APPEND redirected ${found})
endforeach()
if(NOT TARGET kiln_cuda)
  list(REMOVE_ITEM redirected __xstat)
endif()
set(KILN_REDIRECTED ${redirected} PARENT_SCOPE)
list(TRANSFORM redirected PREPEND "LINKER:--wrap=")
target_link_options(kiln_compiler INTERFACE ${redirected})
