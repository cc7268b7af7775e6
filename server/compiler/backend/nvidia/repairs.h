// What LLVM's NVPTX back end, or libdevice as LLVM configures it, would get wrong.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_

#include <string>

#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"

namespace kiln {

// libdevice's sqrtf is approximate unless it is told otherwise, as nvcc does.
void RoundSquareRoots(llvm::Module& module);

// The back end would declare a variable of i2 as `.u2`, which PTX does not have.
void WidenOddIntegers(llvm::Module& module);

// Whether the module calls an intrinsic that flushes the denormals of f16.
bool FlushesHalvesOnPurpose(const llvm::Module& module);

// When told to flush the denormals of f32, the back end also puts `.ftz` on instructions for f16,
// and on those for bf16, which the assembler refuses. This removes it from the PTX again. With
// `flushes_f16`, the instructions for f16 keep it.
std::string KeepHalfDenormals(std::string ptx, bool flushes_f16);

// These implement `Backend`'s check of a symbol and its `AlignmentFor`.
std::string FindPtxFault(const llvm::GlobalValue& symbol);
llvm::Align PtxAlignmentFor(const llvm::CallBase& call, uint64_t bytes);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_REPAIRS_H_
