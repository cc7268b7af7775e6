// The daemon's side of a worker process: starts the worker, enforces its limits, and replaces it.
#include <poll.h>

#include <algorithm>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/pool/channel.h"
#include "server/pool/executor.h"
#include "server/pool/kept_job.h"
#include "server/pool/worker_process.h"

namespace kiln {
namespace {

using namespace std::chrono_literals;

// How often a running task is checked against its limits.
constexpr auto kTick = 20ms;
// A cancelled task has this long to stop by itself. If it does, its worker need not be killed.
constexpr auto kCancelGrace = 50ms;
constexpr auto kStartTime = 60s;
constexpr auto kFirstBackOff = 20ms;
constexpr auto kMaxBackOff = 5000ms;
// How many workers a task is offered to, if each dies before receiving it.
constexpr int kAttempts = 4;
// A worker is recycled if it holds more than this after a task.
constexpr uint64_t kMaxKeptBytes = uint64_t{512} << 20;
// An idle worker that holds more than this is asked to trim its memory, and is recycled if that is
// not enough.
constexpr uint64_t kMaxIdleBytes = 145'000'000;

std::string WithWorkerOutput(const std::string& message, const std::string& output) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(output);
  return trimmed.empty() ? message : absl::StrCat(message, ": ", trimmed);
}

void KeepOutOfCache(task::TaskResult& result) {
  result.set_tainted(true);
  if (result.has_only_unit()) result.mutable_only_unit()->set_tainted(true);
}

// The exchange of frames with a worker while it runs one task.
class TaskExchange {
 public:
  TaskExchange(WorkerProcess& worker, Work& work, const ClientCaller& call_client,
               const TaskLimits& limits)
      : worker_(worker),
        work_(work),
        call_client_(call_client),
        limits_(limits),
        channel_(worker.socket(), [this](short events) { return Wait(events); }) {}

  // Returns nullopt if the worker died or must be killed.
  std::optional<task::TaskResult> Run(KeptJob& kept_job) {
    SharedPage& page = worker_.page();
    page.received = false;
    page.cancelled = false;
    page.step = Step::kRead;
    page.claims_any_unit = work_.ClaimsAnyUnit();
    page.can_recall = work_.CanRecall();
    worker_.TakeOutput();
    if (!SendTask(kept_job)) return std::nullopt;
    while (const std::optional<Frame> frame = channel_.Receive()) {
      if (frame->kind == FrameKind::kResult) {
        task::TaskResult result;
        if (result.ParseFromString(frame->payload)) return result;
      }
      if (!Answer(*frame)) break;
    }
    work_.set_step(page.step);
    return std::nullopt;
  }

  // Why the daemon gave up on the worker, if it did.
  std::string_view reason() const { return reason_; }
  task::TaskResult TakeFailure() { return std::move(failure_); }

 private:
  bool SendTask(KeptJob& kept_job) {
    if (kept_job.Release() && !channel_.Send(FrameKind::kJob)) return false;
    const KeptJob::Job& job = work_.job();
    if (!KeptJob::IsWorthKeeping(job)) return channel_.Send(FrameKind::kTask, {*job, work_.task()});
    if (kept_job.Keep(job) && !channel_.Send(FrameKind::kJob, {*job})) return false;
    return channel_.Send(FrameKind::kTaskOfJob, {work_.task()});
  }

  bool Answer(const Frame& frame) {
    if (frame.kind == FrameKind::kClaim && !std::exchange(claimed_, true)) {
      task::Unit unit;
      if (!unit.ParseFromString(frame.payload)) return false;
      const bool granted = work_.ClaimOnlyUnit(unit);
      return work_.ClaimsAnyUnit() ||
             channel_.Send(granted ? FrameKind::kGranted : FrameKind::kDeclined);
    }
    if (frame.kind == FrameKind::kRecall && work_.CanRecall() && !std::exchange(recalled_, true)) {
      const std::optional<task::Assembled> known = work_.Recall(frame.payload);
      return known ? channel_.Send(FrameKind::kGranted, {known->SerializeAsString()})
                   : channel_.Send(FrameKind::kDeclined);
    }
    v1::HookCall call;
    if (frame.kind != FrameKind::kHookCall || !call.ParseFromString(frame.payload)) return false;
    work_.set_step(worker_.page().step);
    const Clock::duration left = deadline_ - Clock::now();
    const v1::HookReply reply = call_client_(std::move(call));
    // Time spent in a client's hook does not count. A task without hooks was not paused, and must
    // not be able to extend its deadline by sending hook calls.
    if (work_.HasClientHooks()) deadline_ = Clock::now() + left;
    if (work_.Abandoned()) worker_.page().cancelled = true;
    return channel_.Send(FrameKind::kHookReply, {reply.SerializeAsString()});
  }

  bool Wait(short events) {
    worker_.Poll(events, kTick);
    const Clock::time_point now = Clock::now();
    if (now < next_check_) return true;
    next_check_ = now + kTick;
    work_.set_step(worker_.page().step);
    if (now >= deadline_) return GiveUp("time limit", OutOfTime(work_, limits_));
    if (worker_.MeasureMemory().own > limits_.memory_bytes) {
      const std::string message =
          absl::StrCat("the compile ran past the server's memory limit of ",
                       limits_.memory_bytes >> 20, " MiB in stage '", std::string(work_.stage()),
                       "'; raise kilnd's --max-job-memory, or split the input");
      return GiveUp("memory limit", Interrupted(work_, v1::OUTCOME_LIMIT, message));
    }
    if (!work_.Abandoned()) return true;
    worker_.page().cancelled = true;
    kill_at_ = std::min(kill_at_, now + kCancelGrace);
    return now < kill_at_ ||
           GiveUp("cancelled", Interrupted(work_, v1::OUTCOME_LIMIT, "the compile was cancelled"));
  }

  bool GiveUp(std::string_view reason, task::TaskResult failure) {
    reason_ = reason;
    failure_ = std::move(failure);
    return false;
  }

  WorkerProcess& worker_;
  Work& work_;
  const ClientCaller& call_client_;
  const TaskLimits& limits_;
  Channel channel_;
  Clock::time_point deadline_ = After(limits_.time);
  Clock::time_point next_check_ = Clock::now() + kTick;
  Clock::time_point kill_at_ = Clock::time_point::max();
  bool claimed_ = false;
  bool recalled_ = false;
  std::string_view reason_;
  task::TaskResult failure_;
};

class ProcessExecutor final : public Executor {
 public:
  ProcessExecutor(const task::DeviceLibraries& libraries, const TaskLimits& limits,
                  WorkerEvents events)
      : libraries_(libraries), limits_(limits), events_(std::move(events)) {}

  void Prepare(bool idle) override {
    if (worker_ && tainted_) Retire("fatal error");
    if (worker_ && idle && worker_->Poll(POLLIN, 0ms)) RetireDead();
    if (worker_ && idle && kept_job_.Release() && !SendEmptyFrame(FrameKind::kJob)) RetireDead();
    if (worker_ && used_ && HasGrown(idle)) Retire("memory growth");
    if (!worker_) Start();
  }

  task::TaskResult Run(Work& work, const ClientCaller& call_client) override {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      if (!worker_ && !Start()) continue;
      used_ = true;
      trimmed_ = false;
      TaskExchange task_exchange(*worker_, work, call_client, limits_);
      if (std::optional<task::TaskResult> result = task_exchange.Run(kept_job_)) {
        tainted_ = result->tainted() || result->only_unit().tainted();
        back_off_ = 0ms;
        if (!matches_fingerprint_) KeepOutOfCache(*result);
        return std::move(*result);
      }
      if (!task_exchange.reason().empty()) {
        Retire(task_exchange.reason());
        return task_exchange.TakeFailure();
      }
      if (!worker_->page().received) {
        RetireDead();
        continue;
      }
      const std::string end = worker_->Reap();
      const std::string message =
          WithWorkerOutput(absl::StrCat("the compiler crashed in stage '",
                                        std::string(work.stage()), "': its worker ", end),
                           worker_->TakeOutput());
      Retire("it " + end);
      return Interrupted(work, v1::OUTCOME_CRASHED, message);
    }
    return Interrupted(work, v1::OUTCOME_CRASHED,
                       "the server cannot start a worker: " + start_error_);
  }

 private:
  bool HasGrown(bool idle) {
    const WorkerProcess::Memory memory = worker_->MeasureMemory();
    if (memory.own > std::min(kMaxKeptBytes, limits_.memory_bytes / 2)) return true;
    if (!idle || memory.resident <= kMaxIdleBytes) return false;
    return std::exchange(trimmed_, true) || !SendEmptyFrame(FrameKind::kTrim);
  }

  // Sends an empty frame to an idle worker, without waiting.
  bool SendEmptyFrame(FrameKind kind) {
    return Channel(worker_->socket(), [](short) { return false; }).Send(kind);
  }

  bool Start() {
    std::this_thread::sleep_for(back_off_);
    absl::StatusOr<std::unique_ptr<WorkerProcess>> spawned = WorkerProcess::Spawn();
    if (!spawned.ok()) return FailedToStart(std::string(spawned.status().message()));
    WorkerProcess& worker = **spawned;
    const Clock::time_point deadline = After(kStartTime);
    Channel channel(worker.socket(), [&](short events) {
      worker.Poll(events, 1s);
      return Clock::now() < deadline;
    });
    std::optional<Frame> ready;
    if (channel.Send(FrameKind::kLibraries, {libraries_.SerializeAsString()})) {
      ready = channel.Receive();
    }
    pool::Ready about;
    if (!ready || ready->kind != FrameKind::kReady || !about.ParseFromString(ready->payload)) {
      const std::string end = worker.Reap();
      return FailedToStart(WithWorkerOutput("it " + end, worker.TakeOutput()));
    }
    matches_fingerprint_ = events_.ready(about);
    if (!matches_fingerprint_) {
      Log(Level::kWarning,
          "a library has changed since kilnd started, so this worker's results are not cached; "
          "restart kilnd");
    }
    kept_job_ = {};
    worker_ = std::move(*spawned);
    used_ = tainted_ = false;
    return true;
  }

  bool FailedToStart(std::string error) {
    start_error_ = std::move(error);
    BackOff();
    Log(Level::kError, "worker failed to start",
        {{"error", start_error_}, {"retry_seconds", Seconds(back_off_).count()}});
    return false;
  }

  // Called only for deaths that no task caused, so that bad input cannot delay other requests.
  void BackOff() { back_off_ = std::clamp(2 * back_off_, kFirstBackOff, kMaxBackOff); }

  void RetireDead() {
    start_error_ = "it " + worker_->Reap();
    BackOff();
    Retire(start_error_);
  }

  void Retire(std::string_view reason) {
    worker_.reset();
    events_.lost();
    Log(Level::kWarning, "replacing a worker", {{"reason", reason}});
  }

  const task::DeviceLibraries& libraries_;
  const TaskLimits limits_;
  const WorkerEvents events_;
  std::unique_ptr<WorkerProcess> worker_;
  bool used_ = false;
  bool trimmed_ = false;
  bool tainted_ = false;
  bool matches_fingerprint_ = true;
  KeptJob kept_job_;
  std::chrono::milliseconds back_off_ = 0ms;
  std::string start_error_;
};

}  // namespace

std::unique_ptr<Executor> MakeProcessExecutor(const task::DeviceLibraries& libraries,
                                              const TaskLimits& limits, WorkerEvents events) {
  return std::make_unique<ProcessExecutor>(libraries, limits, std::move(events));
}

}  // namespace kiln
