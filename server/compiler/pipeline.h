#ifndef KILN_SERVER_COMPILER_PIPELINE_H_
#define KILN_SERVER_COMPILER_PIPELINE_H_

#include <string>
#include <vector>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/policy/hooks.h"

namespace kiln {

struct PipelineInput {
  // One of these three.
  mlir::gpu::GPUModuleOp mlir_module;
  const v1::File* llvm_ir = nullptr;
  const v1::File* assembly = nullptr;
  // The pipeline ends after the hook of this stage.
  v1::Stage last_stage = v1::OBJECT;
  bool line_tables = false;
  // See `task::Unit`.
  bool mixed_vendors = false;
  // Is offered the module before it is optimized, and again before code generation. True ends the
  // pipeline there. `declare` gives the module's kernels, as `DeclareKernels` does.
  using Declare = llvm::function_ref<std::vector<v1::KernelReport>()>;
  std::function<bool(llvm::Module& module, bool is_optimized, Declare declare)> take_over;
};

// Takes one device module through the stages for one target. All that comes of it goes
// to `hooks`, and stays valid until the task ends. Lowers `mlir_module` in place.
LogicalResult RunPipeline(Session& session, const PipelineInput& input, Backend& backend,
                          const Hooks& hooks, Locator& locator);

// The two steps of the pipeline that a piece takes, if its unit was divided before them.
LogicalResult OptimizeModule(Session& session, llvm::Module& module, const Backend& backend);
LogicalResult CheckBeforeCodegen(Session& session, const llvm::Module& module,
                                 const Backend& backend, v1::Stage last_stage, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PIPELINE_H_
