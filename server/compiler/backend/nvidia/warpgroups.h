// Matrix products by a warpgroup, which is four warps. Upstream's lowering is right only for a
// depth of 64, a transposed B and the first warpgroup of a block, so Kiln has its own.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_WARPGROUPS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_WARPGROUPS_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// The registers in which one thread holds its share of an accumulator of this shape.
mlir::Type AccumulatorRegisters(mlir::VectorType sums);

// Refuses a product or a store that the `wgmma` instruction cannot do.
LogicalResult CheckWarpgroupOperation(mlir::Operation* op);

// Lowers nvgpu.warpgroup.mma and nvgpu.warpgroup.mma.store.
void ExpandWarpgroupOperations(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_WARPGROUPS_H_
