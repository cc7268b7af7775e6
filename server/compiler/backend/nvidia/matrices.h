// The tensor-core operations that upstream's conversions lack or crash on.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_MATRICES_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_MATRICES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

bool IsWmmaMatrix(mlir::gpu::MMAMatrixType matrix);

// Refuses an operation on matrices whose types the tensor cores cannot combine.
LogicalResult CheckMatrixOperation(mlir::Operation* op);

// Lowers element-wise operations on WMMA matrices, and nvgpu.mma.sync on bf16.
void ExpandMatrixOperations(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_MATRICES_H_
