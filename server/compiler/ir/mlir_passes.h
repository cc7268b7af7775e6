// Running MLIR's passes and patterns.
#ifndef KILN_SERVER_COMPILER_IR_MLIR_PASSES_H_
#define KILN_SERVER_COMPILER_IR_MLIR_PASSES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Whether any operation in `module` matches.
bool Contains(mlir::gpu::GPUModuleOp module, llvm::function_ref<bool(mlir::Operation*)> matches);

// Whether any operation of this dialect is in `module`.
bool Uses(mlir::gpu::GPUModuleOp module, llvm::StringRef dialect);

// Applies the patterns that `populate` adds, until none matches.
void Apply(mlir::gpu::GPUModuleOp module,
           llvm::function_ref<void(mlir::RewritePatternSet&)> populate);

// Runs one of Kiln's own pipelines on `op`. Each pass in `pipeline` is followed by a comma.
LogicalResult RunMlirPasses(mlir::Operation* op, llvm::StringRef pipeline);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_MLIR_PASSES_H_
