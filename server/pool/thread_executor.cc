#include <utility>

#include "server/compiler/compiler.h"
#include "server/pool/executor.h"
#include "server/pool/kept_job.h"

namespace kiln {
namespace {

class DirectHost final : public Host {
 public:
  DirectHost(Work& work, const ClientCaller& call_client, Seconds time_limit)
      : work_(work), call_client_(call_client), deadline_(After(time_limit)) {}

  bool late() const { return Clock::now() >= deadline_; }

  void Enter(Step step) override { work_.set_step(step); }
  bool Cancelled() override { return work_.Abandoned() || late(); }
  bool ClaimOnlyUnit(const task::Unit& unit) override { return work_.ClaimOnlyUnit(unit); }
  bool CanRecall() override { return work_.CanRecall(); }

  std::optional<task::Assembled> Recall(const task::Assembly& assembly) override {
    return work_.Recall(assembly.SerializeAsString());
  }

  v1::HookReply CallClient(v1::HookCall call) override {
    const Clock::duration left = deadline_ - Clock::now();
    v1::HookReply reply = call_client_(std::move(call));
    deadline_ = Clock::now() + left;
    return reply;
  }

 private:
  Work& work_;
  const ClientCaller& call_client_;
  Clock::time_point deadline_;
};

class ThreadExecutor final : public Executor {
 public:
  ThreadExecutor(const task::DeviceLibraries& libraries, const TaskLimits& limits)
      : compiler_(libraries), limits_(limits) {}

  void Prepare(bool idle) override {
    if (kept_job_.Release()) kept_.clear_job();
    if (!idle) compiler_.Prepare();
  }

  task::TaskResult Run(Work& work, const ClientCaller& call_client) override {
    task::Task small;
    const bool keep = KeptJob::IsWorthKeeping(work.job());
    task::Task& task = keep ? kept_ : small;
    const bool has_job = (keep && !kept_job_.Keep(work.job())) || task.ParseFromString(*work.job());
    if (!has_job || !task.MergeFromString(work.task())) {
      kept_job_ = {};
      return Interrupted(work, v1::OUTCOME_CRASHED, "the compiler could not read its task");
    }
    DirectHost host(work, call_client, limits_.time);
    task::TaskResult result = compiler_.Run(task, host);
    task.clear_kind();
    return host.late() ? OutOfTime(work, limits_) : std::move(result);
  }

 private:
  KeptJob kept_job_;
  // Between tasks, this holds only the job that `kept_job_` refers to.
  task::Task kept_;
  Compiler compiler_;
  const TaskLimits limits_;
};

}  // namespace

std::unique_ptr<Executor> MakeThreadExecutor(const task::DeviceLibraries& libraries,
                                             const TaskLimits& limits) {
  return std::make_unique<ThreadExecutor>(libraries, limits);
}

}  // namespace kiln
