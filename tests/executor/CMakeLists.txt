# Runs kernels on the CPU for the numeric suite. See driver.cc.
add_library(kiln_executor MODULE amd.cc block_order.cc driver.cc generic.cc globals.cc
  instructions.cc interpreter.cc math.cc matrix.cc memory.cc nvidia.cc values.cc)
target_link_libraries(kiln_executor PRIVATE kiln_shared_llvm)
target_precompile_headers(kiln_executor PRIVATE <map> <llvm/IR/Instructions.h> <llvm/IR/Module.h>)
