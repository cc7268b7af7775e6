#include "server/compiler/ir/mlir_passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace kiln {

namespace gpu = mlir::gpu;

bool Contains(gpu::GPUModuleOp module, llvm::function_ref<bool(mlir::Operation*)> matches) {
  return module
      .walk([&](mlir::Operation* op) {
        return matches(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

void Apply(gpu::GPUModuleOp module, llvm::function_ref<void(mlir::RewritePatternSet&)> populate) {
  mlir::RewritePatternSet patterns(module.getContext());
  populate(patterns);
  // What is left if this does not settle is reported later, by name.
  (void)mlir::applyPatternsGreedily(module, std::move(patterns));
}

LogicalResult RunMlirPasses(mlir::Operation* op, llvm::StringRef pipeline) {
  if (pipeline.empty()) return success();
  mlir::PassManager passes(op->getName());
  // Translation is followed by LLVM's verifier.
  passes.enableVerifier(false);
  return failure(failed(mlir::parsePassPipeline(pipeline.rtrim(','), passes)) ||
                 failed(passes.run(op)));
}

}  // namespace kiln
