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

bool Uses(gpu::GPUModuleOp module, llvm::StringRef dialect) {
  return Contains(
      module, [&](mlir::Operation* op) { return op->getName().getDialectNamespace() == dialect; });
}

void Apply(gpu::GPUModuleOp module, llvm::function_ref<void(mlir::RewritePatternSet&)> populate) {
  mlir::RewritePatternSet patterns(module.getContext());
  populate(patterns);
  // The result is ignored: if the patterns do not converge, the remaining operations are reported
  // later, by name.
  mlir::GreedyRewriteConfig config;
  // Do not merge identical blocks, which would make lanes converge where the program has them
  // diverge.
  config.setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Normal);
  (void)mlir::applyPatternsGreedily(module, std::move(patterns), config);
}

LogicalResult RunMlirPasses(mlir::Operation* op, llvm::StringRef pipeline) {
  if (pipeline.empty()) return success();
  mlir::PassManager passes(op->getName());
  // The module is verified once, after all lowering.
  passes.enableVerifier(false);
  return failure(failed(mlir::parsePassPipeline(pipeline.rtrim(','), passes)) ||
                 failed(passes.run(op)));
}

}  // namespace kiln
