// The steps of lowering that are Kiln's own, because MLIR has no pass for them or gets them
// wrong. `lower.cc` runs them in this order.
#ifndef KILN_SERVER_COMPILER_LOWER_REWRITES_H_
#define KILN_SERVER_COMPILER_LOWER_REWRITES_H_

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/ir/builder.h"
#include "server/compiler/ir/mlir_passes.h"

namespace kiln {

// One module being lowered for one target.
struct Lowering {
  mlir::gpu::GPUModuleOp module;
  const Backend& backend;
  const v1::Options& options;
  // Says what the vendor's conversion will make of a type.
  const mlir::LLVMTypeConverter& converter;
};

// Refuses what a later step would crash on, get wrong, or blame on something else.
LogicalResult CheckOperations(const Lowering& lowering);

// Lowers reductions, shuffles and broadcasts across threads, gpu.warp_execute_on_lane_0, and the
// operations that give a subgroup's number or size.
LogicalResult ExpandCollectives(const Lowering& lowering);

// Lowers allocations in shared memory, strided copies and the atomics that LLVM lacks.
void ExpandMemory(mlir::gpu::GPUModuleOp module);

// Leaves only unmasked reductions, and contractions that sum products of one type.
void SimplifyReductions(const Lowering& lowering);

// Breaks contractions, transposes, masks and the like into one-dimensional operations.
LogicalResult UnrollVectors(mlir::gpu::GPUModuleOp module);

// Gives each argument of a printf the type that its conversion reads.
void PromotePrintfArguments(mlir::gpu::GPUModuleOp module);

// Rewrites the math that neither the vendors' libraries nor LLVM's intrinsics get right.
LogicalResult ExpandMath(const Lowering& lowering);

// Computes in f32 where a type is too small for the libraries or the chip, and expands the scaling
// operations. Floats of 8 bits are then only converted from and to f32, which is left to the
// vendor. Returns whether the module has any floats of 8 bits or fewer.
bool PromoteSmallFloats(mlir::gpu::GPUModuleOp module);

// Does arithmetic on vectors of one element as scalars. LLVM's AMD back end crashes or never ends
// on some mixtures of such vectors.
void AvoidSingleElementVectors(mlir::gpu::GPUModuleOp module);

// Sets the flags of `Options.fast_math`, by which math picks its library function.
void AllowFastMath(mlir::gpu::GPUModuleOp module);

// Upstream can lower a memref.generic_atomic_rmw only if its body computes the value that it
// yields. This makes every body do so.
void ComputeAtomicResultsInside(const Lowering& lowering);

// Lowers printf and assertions ahead of the vendor's conversion, if there are so many that
// it would be slow. Control flow must be lowered already.
LogicalResult LowerManyMessages(const Lowering& lowering);

// Mends what the conversion leaves. `unwrapped` names the functions that asked for no C
// interface.
void MendConverted(mlir::gpu::GPUModuleOp module, const llvm::StringSet<>& unwrapped);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_REWRITES_H_
