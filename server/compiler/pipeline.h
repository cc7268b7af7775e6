#ifndef KILN_SERVER_COMPILER_PIPELINE_H_
#define KILN_SERVER_COMPILER_PIPELINE_H_

#include <string>
#include <vector>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/policy/hooks.h"

namespace kiln {

struct PipelineInput {
  // One of these two.
  mlir::gpu::GPUModuleOp mlir_module;
  const v1::File* llvm_ir = nullptr;
  // The pipeline ends after the hook of this stage.
  v1::Stage last_stage = v1::OBJECT;
  bool line_tables = false;
  // See `task::Unit`.
  bool mixed_vendors = false;
  // Is offered the module just before code generation. True ends the pipeline there.
  std::function<bool(llvm::Module&)> take_over;
};

// Takes one device module through the stages for one target. All that comes of it goes
// to `hooks`, and stays valid until the task ends. Lowers `mlir_module` in place.
LogicalResult RunPipeline(Session& session, const PipelineInput& input, Backend& backend,
                          const Hooks& hooks, Locator& locator);

// Puts the reports in the order of `names`, and gives the first name that has none.
std::optional<std::string> SortReports(const std::vector<std::string>& names, Object& object);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PIPELINE_H_
