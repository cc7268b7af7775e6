#ifndef KILN_SERVER_COMPILER_ATTEMPT_H_
#define KILN_SERVER_COMPILER_ATTEMPT_H_

#include <memory>
#include <optional>

#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/pipeline.h"
#include "server/compiler/policy/policy_hooks.h"
#include "server/compiler/unit_output.h"

namespace kiln {

// One run of a unit through the pipeline, or through what is left of it.
class Attempt {
 public:
  Attempt(const Environment& environment, const task::Unit& unit);

  // Call one of these, once.

  // `code`, if not null, is the unit's bytecode as already read. With `may_divide`, the result
  // can hold pieces in place of an output.
  task::TaskResult Compile(mlir::ModuleOp code, bool may_divide);

  // Links the pieces, and goes on from the object. Gives nothing if they cannot be linked.
  std::optional<task::TaskResult> Join(const task::Join& join);

  // Checks the kernels of the unit's object against the budgets.
  task::TaskResult Judge(const task::Judge& judge);

  // Compiles with line tables and without the client's hooks, for the places of the diagnostics.
  task::TaskResult Locate();

  // Gives a note that names the instruction on which code generation fails, at its source.
  std::optional<v1::Diagnostic> Probe();

  // Whether the attempt unwound from a fatal error or a crash.
  bool is_tainted() const { return is_tainted_; }

 private:
  task::TaskResult Run(llvm::function_ref<LogicalResult()> work);
  LogicalResult ReadCode(mlir::ModuleOp code);
  LogicalResult SetUp(bool calls_client);
  LogicalResult RunToOutput(mlir::ModuleOp code, bool calls_client);
  LogicalResult FinishJoin(const task::Join& join, Object& object);
  LogicalResult Deliver(FailureOr<v1::Output> output, mlir::Attribute target);
  void OfferDivision();
  task::SecondAttempt WantedSecondAttempt(const task::TaskResult& result) const;

  Session session_;
  Locator locator_;
  const task::Unit& unit_;
  PipelineInput input_;
  mlir::Attribute target_;
  std::unique_ptr<Backend> backend_;
  Schedule schedule_ = {};
  std::optional<PolicyHooks> policy_;
  std::optional<UnitOutput> output_;
  Hooks hooks_;
  bool may_divide_ = false;
  bool is_tainted_ = false;
  v1::Output delivered_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_ATTEMPT_H_
