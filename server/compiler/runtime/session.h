// One run of some work for a task: its job, its clock and its diagnostics.
//
// Everything in the compiler reports through MLIR's diagnostics. The innermost
// Session of a context receives them, and turns them into its TaskResult.
#ifndef KILN_SERVER_COMPILER_RUNTIME_SESSION_H_
#define KILN_SERVER_COMPILER_RUNTIME_SESSION_H_

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "mlir/IR/Diagnostics.h"
#include "server/compiler/runtime/hermetic.h"
#include "server/compiler/runtime/host.h"
#include "server/compiler/runtime/workspace.h"

namespace kiln {

using mlir::failed;
using mlir::failure;
using mlir::FailureOr;
using mlir::LogicalResult;
using mlir::succeeded;
using mlir::success;

struct Environment {
  const task::Job& job;
  Host& host;
  Workspace& workspace;
  mlir::MLIRContext& context;
};

class Session : public Environment {
 public:
  explicit Session(const Environment& environment);

  // Runs `work`, surviving LLVM's fatal errors, and gives the result. Any error
  // diagnostic fails it, whatever `work` returns. Call once.
  task::TaskResult Run(llvm::function_ref<LogicalResult()> work);

  // Starts the next step. Fails if there has been an error or the task is cancelled.
  LogicalResult Enter(Step step);
  Step step() const { return step_; }
  bool has_errors() const { return errors_ > 0; }

  // A diagnostic of the current step, not recorded.
  v1::Diagnostic Describe(v1::Severity severity, mlir::Location place,
                          llvm::StringRef message) const;

  // Records a warning from an earlier task of the same unit. It is not given a second time.
  void Adopt(const v1::Diagnostic& warning);

  // An error that makes the outcome OUTCOME_LIMIT.
  mlir::InFlightDiagnostic EmitLimit(mlir::Location location);

  // The content of a file that the input names. If the request lacks it, this
  // reports that, asks the client for it, and gives null.
  const v1::File* Attachment(llvm::StringRef name, bool identity, mlir::Location location);

  // Gives what `assemble` gave for this text and these flags in an earlier task, or else calls
  // it. A run that fails, or reports anything other than in its log, is not remembered.
  task::Assembled AssembleOnce(const std::string& text, const std::vector<std::string>& flags,
                               llvm::function_ref<task::Assembled()> assemble);

  const v1::Options& options() const { return job.options(); }
  task::TaskResult& result() { return result_; }

  // Where a fatal error is reported, and the unit that diagnostics belong to.
  mlir::Location location;
  std::string module_name;
  std::string target_name;

 private:
  void Record(mlir::Diagnostic& diagnostic);
  void StopClock();

  task::TaskResult result_;
  Step step_ = Step::kPolicy;
  std::chrono::steady_clock::time_point step_start_ = std::chrono::steady_clock::now();
  size_t errors_ = 0;
  size_t warnings_ = 0;
  // Unlike those two, counts repeats and what is left out.
  size_t emitted_ = 0;
  std::set<std::string> recorded_;
  Enclosure enclosure_;
  mlir::ScopedDiagnosticHandler handler_;
};

// The form of each unit's object: `Options.emit`, or for EMIT_MLIR the embedded form. A bundle
// is made of what goes into fatbins.
v1::Emit ObjectFormat(const v1::Options& options);

// The source position that best stands for `location`, or null.
mlir::FileLineColRange PositionOf(mlir::Location location);

// Gives a warning or an error, as `severity` says.
mlir::InFlightDiagnostic Emit(v1::Severity severity, mlir::Location location);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_SESSION_H_
