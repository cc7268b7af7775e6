// What LLVM's NVPTX back end, or libdevice as LLVM configures it, would get wrong.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_

#include <string>

#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include "server/compiler/runtime/workspace.h"

namespace kiln {

// libdevice's sqrtf is approximate unless it is told otherwise, as nvcc does.
void RoundSquareRoots(llvm::Module& module);

// The back end drops the ordering of an atomicrmw that is one instruction. This puts fences
// around it in its place.
void FenceAtomics(llvm::Module& module, Workspace& workspace, const MachineSpec& machine);

// The back end would declare a variable of i2 as `.u2`, which PTX does not have.
void WidenOddIntegers(llvm::Module& module);

// Whether the module calls an intrinsic that flushes the denormals of f16.
bool FlushesHalvesOnPurpose(const llvm::Module& module);

// Told to flush f32's denormals, the back end also flushes f16's, and asks the same of bf16,
// whose instructions cannot. This takes that out of its text, for f16 unless `flushes_f16`.
std::string KeepHalfDenormals(std::string ptx, bool flushes_f16);

// See `Backend`.
std::string FindPtxFault(const llvm::GlobalValue& symbol);
llvm::Align PtxAlignmentFor(const llvm::CallBase& call, uint64_t bytes);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_
