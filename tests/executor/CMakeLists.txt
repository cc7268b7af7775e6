# Runs kernels on the CPU for the numeric suite. See driver.cc.
add_library(kiln_executor MODULE amd.cc amd_lanes.cc amd_matrices.cc amd_transfers.cc block_order.cc
  driver.cc fragments.cc generic.cc globals.cc instructions.cc interpreter.cc math.cc memory.cc
  number_formats.cc nvidia.cc nvidia_matrices.cc nvidia_transfers.cc ordering.cc small_floats.cc
  tile_copy.cc values.cc)
target_link_libraries(kiln_executor PRIVATE kiln_shared_llvm)
target_precompile_headers(kiln_executor PRIVATE <map> <llvm/IR/Instructions.h> <llvm/IR/Module.h>)
