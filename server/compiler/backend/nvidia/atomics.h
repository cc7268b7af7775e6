// LLVM's NVPTX back end turns most `atomicrmw` instructions into a bare `atom`, which is relaxed
// and is atomic only among the threads of one GPU, whatever the IR asks for.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_ATOMICS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_ATOMICS_H_

#include "llvm/IR/Module.h"
#include "server/compiler/runtime/workspace.h"

namespace kiln {

// Gives such an atomic its ordering with fences, and the scope of the whole system with `atom.sys`.
void KeepAtomicGuarantees(llvm::Module& module, Workspace& workspace, const MachineSpec& machine);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_ATOMICS_H_
