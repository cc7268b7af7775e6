// The parts of lowering for which MLIR has patterns, or nothing, but no pass.
#ifndef KILN_SERVER_COMPILER_LOWER_REWRITES_H_
#define KILN_SERVER_COMPILER_LOWER_REWRITES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/ir/mlir_passes.h"

namespace kiln {

// Gives each func.func that is marked gpu.kernel the vendor's mark too.
void MarkKernels(mlir::gpu::GPUModuleOp module, const Backend& backend);

// Expands reductions across threads, and what else the vendor's conversion lacks.
void ExpandGpuOperations(mlir::gpu::GPUModuleOp module, const Backend& backend);

// Rewrites the math that neither the vendors' libraries nor LLVM's intrinsics have.
LogicalResult ExpandMath(mlir::gpu::GPUModuleOp module);

// Breaks contractions, transposes, masks and the like into one-dimensional operations.
void UnrollVectors(mlir::gpu::GPUModuleOp module);

// Sets the flags of `Options.fast_math`, by which math picks its library function.
void AllowFastMath(mlir::gpu::GPUModuleOp module);

// Lowers printf and assertions ahead of the vendor's conversion, if there are so many that
// it would be slow. Control flow must be lowered already.
LogicalResult LowerManyMessages(mlir::gpu::GPUModuleOp module, const Backend& backend,
                                const v1::Options& options);

// Puts each stack slot into `address_space`, behind a cast to the one it had.
void MoveAllocasToStack(mlir::gpu::GPUModuleOp module, unsigned address_space);

// memref.generic_atomic_rmw on floats becomes a cmpxchg that LLVM does not take. This makes
// it, and the extractions that follow it, work on integers.
void ExchangeFloatsAsBits(mlir::gpu::GPUModuleOp module);

// The vendors' conversions give every func.func a C interface, which would rename an
// external function and call a kernel. This undoes that for `functions`.
void RemoveCWrappers(mlir::gpu::GPUModuleOp module, const llvm::StringSet<>& functions);

bool UsesFloat8(mlir::gpu::GPUModuleOp module);
bool UsesMemRefViews(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_REWRITES_H_
