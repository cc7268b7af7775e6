// The context of one run of compiler work within a task: its job, its timings and its diagnostics.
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

  // Runs `work`, recovering from LLVM's fatal errors, and returns the result. Any error diagnostic
  // makes the result a failure, whatever `work` returns. Call this only once.
  task::TaskResult Run(llvm::function_ref<LogicalResult()> work);

  // Starts the next step. Fails if there has been an error or the task is cancelled.
  LogicalResult Enter(Step step);
  Step step() const { return step_; }
  bool has_errors() const { return errors_ > 0; }

  // Builds a diagnostic for the current step, without adding it to the result.
  v1::Diagnostic Describe(v1::Severity severity, mlir::Location place,
                          llvm::StringRef message) const;

  // Adds a warning from an earlier task of the same unit. If this task emits the same warning, it
  // is not repeated.
  void Adopt(const v1::Diagnostic& warning);

  // Emits an error that makes the outcome OUTCOME_LIMIT.
  mlir::InFlightDiagnostic EmitLimit(mlir::Location location);

  // Returns the attachment for a file that the input names: its content or, with `identity`, its
  // identity. If the request lacks it, emits an error, lists it among the result's missing files,
  // and returns null.
  const v1::File* Attachment(llvm::StringRef name, bool identity, mlir::Location location);

  // Returns the cached output for this text and these flags, or else calls `assemble`. Its output
  // is not cached if it fails, or if it reports anything other than through its log.
  task::Assembled AssembleOnce(const std::string& text, const std::vector<std::string>& flags,
                               llvm::function_ref<task::Assembled()> assemble);

  const v1::Options& options() const { return job.options(); }
  task::TaskResult& result() { return result_; }

  // The default location for errors, such as fatal ones, and the unit that diagnostics belong to.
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
  // Counts every diagnostic. Unlike the two counts above, it includes duplicates and dropped ones.
  size_t emitted_ = 0;
  std::set<std::string> recorded_;
  Enclosure enclosure_;
  mlir::ScopedDiagnosticHandler handler_;
};

// Returns the format of each unit's object: `Options.emit`, or for EMIT_MLIR the format that is
// embedded. For EMIT_BUNDLE it is EMIT_FATBIN, since a bundle has the same ingredients.
v1::Emit ObjectFormat(const v1::Options& options);

// Returns the first file position within `location`, or null.
mlir::FileLineColRange PositionOf(mlir::Location location);

// Emits a warning or an error, according to `severity`.
mlir::InFlightDiagnostic Emit(v1::Severity severity, mlir::Location location);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_SESSION_H_
