#include <utility>

#include "server/compiler/compiler.h"
#include "server/pool/executor.h"

namespace kiln {
namespace {

class DirectHost final : public Host {
 public:
  DirectHost(Work& work, Clock::time_point deadline) : work_(work), deadline_(deadline) {}

  void Enter(Step step) override { work_.set_step(step); }
  bool Cancelled() override { return work_.Abandoned() || Clock::now() >= deadline_; }
  bool ClaimOnlyUnit(const task::Unit& unit) override { return work_.ClaimOnlyUnit(unit); }
  v1::HookReply CallClient(v1::HookCall call) override { return work_.CallClient(std::move(call)); }

 private:
  Work& work_;
  const Clock::time_point deadline_;
};

class ThreadExecutor final : public Executor {
 public:
  ThreadExecutor(const task::DeviceLibraries& libraries, const TaskLimits& limits)
      : compiler_(libraries), limits_(limits) {}

  void Prepare(bool idle) override {
    if (!idle) compiler_.Prepare();
  }

  task::TaskResult Run(Work& work) override {
    task::Task task;
    if (!task.ParseFromString(work.job()) || !task.MergeFromString(work.task())) {
      return Interrupted(work, v1::OUTCOME_CRASHED, "the compiler could not read its task");
    }
    const Clock::time_point deadline = After(limits_.time);
    DirectHost host(work, deadline);
    task::TaskResult result = compiler_.Run(task, host);
    return Clock::now() < deadline ? std::move(result) : OutOfTime(work, limits_);
  }

 private:
  Compiler compiler_;
  const TaskLimits limits_;
};

}  // namespace

std::unique_ptr<Executor> MakeThreadExecutor(const task::DeviceLibraries& libraries,
                                             const TaskLimits& limits) {
  return std::make_unique<ThreadExecutor>(libraries, limits);
}

}  // namespace kiln
