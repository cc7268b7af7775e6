#ifndef KILN_SERVER_POOL_WORK_H_
#define KILN_SERVER_POOL_WORK_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "server/compiler/runtime/step.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// A task for the pool, with the callbacks that connect it to whoever submitted it. The virtual
// functions are called on a pool thread.
class Work {
 public:
  // `job` and `task` are serialized `task::Task` messages that are merged into the full task. All
  // tasks of a request share `job`, which holds its libraries.
  Work(std::shared_ptr<const std::string> job, std::shared_ptr<const std::string> task)
      : job_(std::move(job)), task_(std::move(task)) {}
  virtual ~Work() = default;

  const std::shared_ptr<const std::string>& job() const { return job_; }
  const std::string& task() const { return *task_; }

  // Returns true once nobody wants the result any more. It never goes back to false.
  virtual bool Abandoned() const = 0;

  // If this returns true, `ClaimOnlyUnit` is certain to return true, so a worker need not wait for
  // its answer.
  virtual bool ClaimsAnyUnit() const = 0;

  // Unless this is true, `CallClient` is never called.
  virtual bool HasClientHooks() const = 0;

  // See the methods of the same names in `Host`.
  virtual bool ClaimOnlyUnit(const task::Unit& unit) = 0;
  virtual bool CanRecall() const = 0;
  // Takes a serialized `task::Assembly`.
  virtual std::optional<task::Assembled> Recall(std::string_view assembly) = 0;
  virtual v1::HookReply CallClient(v1::HookCall call) = 0;

  // Called once if the task was started. If it was stopped or its worker died, the
  // result says so and is `tainted`.
  virtual void Finish(task::TaskResult result) = 0;

  // The task's last known stage, spelled as in `Diagnostic.stage`. May be called from any thread.
  std::string_view stage() const { return started_ ? StepName(step_) : "queue"; }
  bool started() const { return started_; }

  // For the pool. Only the first call of `Start` returns true.
  bool Start() { return !started_.exchange(true); }
  void set_step(Step step) { step_ = step; }

 private:
  const std::shared_ptr<const std::string> job_;
  const std::shared_ptr<const std::string> task_;
  std::atomic<bool> started_ = false;
  std::atomic<Step> step_ = Step::kRead;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_WORK_H_
