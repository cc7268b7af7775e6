// The operations of the amdgpu dialect that upstream's conversion would get wrong or crash on.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_OPERATIONS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_OPERATIONS_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Refuses an operation whose types or positions the chip's instruction cannot take.
LogicalResult CheckAmdOperation(mlir::Operation* op, llvm::StringRef chip);

// Rewrites the operations so that the conversion gives what the dialect says of them.
void CorrectAmdOperations(mlir::gpu::GPUModuleOp module, llvm::StringRef chip, unsigned index_bits);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_OPERATIONS_H_
