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

// A task for the pool, and its way back to whoever wants it. The virtual functions are
// called on the pool's thread.
class Work {
 public:
  // Both are serialized `task::Task`s, which merge into the whole. The tasks of one
  // request share the first, with its libraries.
  Work(std::shared_ptr<const std::string> job, std::shared_ptr<const std::string> task)
      : job_(std::move(job)), task_(std::move(task)) {}
  virtual ~Work() = default;

  const std::shared_ptr<const std::string>& job() const { return job_; }
  const std::string& task() const { return *task_; }

  // Nobody wants the result any more. Never goes back to false.
  virtual bool Abandoned() const = 0;

  // True promises that `ClaimOnlyUnit` returns true, so a worker need not wait for it.
  virtual bool ClaimsAnyUnit() const = 0;

  // Unless this is true, `CallClient` is never called.
  virtual bool HasClientHooks() const = 0;

  // As in `Host`.
  virtual bool ClaimOnlyUnit(const task::Unit& unit) = 0;
  virtual bool CanRecall() const = 0;
  // Takes a serialized `task::Assembly`.
  virtual std::optional<task::Assembled> Recall(std::string_view assembly) = 0;
  virtual v1::HookReply CallClient(v1::HookCall call) = 0;

  // Called once if the task was started. If it was stopped or its worker died, the
  // result says so and is `tainted`.
  virtual void Finish(task::TaskResult result) = 0;

  // Where the task was last seen, as in `Diagnostic.stage`. For any thread.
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
