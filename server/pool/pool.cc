#include "server/pool/pool.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/base/log.h"
#include "server/compiler/compiler.h"
#include "server/pool/system_code.h"
#include "server/pool/thread.h"

namespace kiln {
namespace {

// How long spare runners stay after a hook has been answered, in case more hooks follow.
constexpr Seconds kSpareLifetime{5};

}  // namespace

// The pool's mutex guards every member except `thread`.
struct Pool::Runner {
  std::condition_variable wake;
  // The code that resets this pointer must call `Finish` on the work.
  std::shared_ptr<Work> work;
  // See `Queued::hook_client`.
  std::optional<std::string> hook_client;
  // True from a hook call until the task has a CPU slot again.
  bool paused = false;
  // Advanced by the length of each pause, so that `now - started` is the time that the task has
  // run.
  Clock::time_point started;
  // Declared last, so that the thread is joined before the other members are destroyed.
  Thread thread;
};

Pool::Pool(const PoolOptions& options, const task::DeviceLibraries& libraries)
    : options_(options), libraries_(libraries) {}

Pool::~Pool() {
  Stop();
  // Declared before the lock, so that the threads are joined after it has been released.
  std::list<Runner> all;
  Lock lock(mutex_);
  all.splice(all.end(), runners_);
  all.splice(all.end(), retired_);
}

absl::Status Pool::Start() {
  Lock lock(mutex_);
  while (runners_.size() < options_.workers) {
    if (absl::Status added = AddRunner(); !added.ok()) return added;
  }
  return absl::OkStatus();
}

bool Pool::Stop() {
  Lock lock(mutex_);
  stopping_ = true;
  for (Runner* runner : idle_) runner->wake.notify_one();
  const Clock::time_point deadline = After(Seconds(2));
  while (busy_ + paused_ > 0 && lock.WaitUntil(finished_, deadline)) {
  }
  return busy_ + paused_ == 0 || options_.isolation == Isolation::kProcess;
}

absl::Status Pool::AddRunner() {
  const size_t stack_bytes =
      options_.isolation == Isolation::kThread ? kCompilerStackBytes : size_t{8} << 20;
  Runner& runner = runners_.emplace_back();
  absl::Status started = runner.thread.Start(stack_bytes, [this, &runner] { RunnerLoop(runner); });
  if (!started.ok()) runners_.pop_back();
  return started;
}

void Pool::Submit(const std::string& client, const std::shared_ptr<Work>& work) {
  Lock lock(mutex_);
  if (work->started()) return;
  if (work->HasClientHooks()) {
    // Tasks with hooks wait in a separate line, so that the limit on them does not block the
    // client's other tasks.
    queue_.Push(client + "\nwith hooks", {work, client});
  } else {
    queue_.Push(client, {work});
  }
  Schedule();
}

bool Pool::MayStart(const Queued& task) const {
  // A withdrawn task is always ready, so that it gets removed from the queue.
  if (!task.hook_client || task.work.expired()) return true;
  const auto own = hook_tasks_of_.find(*task.hook_client);
  return (own == hook_tasks_of_.end() ? 0 : own->second) < options_.max_hook_tasks - hook_tasks_;
}

void Pool::Schedule() {
  for (; busy_ < options_.workers && !resuming_.empty(); resuming_.pop_front()) {
    --paused_;
    ++busy_;
    resuming_.front()->paused = false;
    resuming_.front()->wake.notify_one();
  }
  // Clang's thread safety analysis cannot see that the queue calls this with the lock held.
  const auto may_start = [this](const Queued& task)
                             ABSL_NO_THREAD_SAFETY_ANALYSIS { return MayStart(task); };
  while (busy_ < options_.workers && !stopping_) {
    if (idle_.empty()) {
      // If there are already enough runners, one of them is getting ready and will soon ask for
      // work.
      if (runners_.size() >= options_.workers + paused_ || !queue_.CanPop(may_start)) return;
      const absl::Status added = AddRunner();
      if (!added.ok()) Log(Level::kError, "no spare worker", added);
      return;
    }
    std::optional<Queued> next = queue_.Pop(may_start);
    if (!next) return;
    std::shared_ptr<Work> work = next->work.lock();
    if (!work || work->Abandoned() || !work->Start()) continue;
    Runner& runner = *idle_.front();
    idle_.pop_front();
    runner.work = std::move(work);
    runner.hook_client = std::move(next->hook_client);
    runner.started = Clock::now();
    if (runner.hook_client) {
      ++hook_tasks_;
      ++hook_tasks_of_[*runner.hook_client];
    }
    ++busy_;
    runner.wake.notify_one();
  }
}

void Pool::RunnerLoop(Runner& runner) {
  const WorkerEvents events = {
      .ready = [this](const pool::Ready& ready) { return OnWorkerReady(ready); },
      .lost =
          [this] {
            Lock lock(mutex_);
            ++restarts_;
          }};
  const std::unique_ptr<Executor> executor =
      options_.isolation == Isolation::kThread
          ? MakeThreadExecutor(libraries_, options_.limits)
          : MakeProcessExecutor(libraries_, options_.limits, events);
  for (bool idle = false; KeepOrRetireRunner(runner);) {
    executor->Prepare(idle);
    const std::shared_ptr<Work> work = AwaitWork(runner, idle);
    idle = work == nullptr;
    if (idle) continue;
    task::TaskResult result = executor->Run(*work, [&](v1::HookCall call) {
      return CallClientWithoutSlot(runner, *work, std::move(call));
    });
    if (EndTask(runner)) work->Finish(std::move(result));
  }
}

bool Pool::KeepOrRetireRunner(Runner& runner) {
  Lock lock(mutex_);
  if (stopping_) return false;
  if (runners_.size() <= options_.workers + paused_ || Clock::now() < keep_spares_until_)
    return true;
  const auto self = std::ranges::find(runners_, &runner, [](Runner& each) { return &each; });
  retired_.splice(retired_.end(), runners_, self);
  return false;
}

std::shared_ptr<Work> Pool::AwaitWork(Runner& runner, bool was_idle) {
  Lock lock(mutex_);
  idle_.insert(was_idle ? idle_.begin() : idle_.end(), &runner);
  Schedule();
  const Clock::time_point until = After(Seconds(1));
  while (!runner.work && !stopping_ && lock.WaitUntil(runner.wake, until)) {
  }
  std::erase(idle_, &runner);
  return runner.work;
}

v1::HookReply Pool::CallClientWithoutSlot(Runner& runner, Work& work, v1::HookCall call) {
  if (!work.HasClientHooks()) return {};
  const Clock::time_point paused_at = Clock::now();
  {
    Lock lock(mutex_);
    runner.paused = true;
    --busy_;
    ++paused_;
    Schedule();
  }
  v1::HookReply reply = work.CallClient(std::move(call));
  Lock lock(mutex_);
  keep_spares_until_ = After(kSpareLifetime);
  resuming_.push_back(&runner);
  Schedule();
  while (runner.paused) lock.Wait(runner.wake);
  runner.started += Clock::now() - paused_at;
  return reply;
}

bool Pool::EndTask(Runner& runner) {
  Lock lock(mutex_);
  --busy_;
  if (const std::optional<std::string> client = std::exchange(runner.hook_client, std::nullopt)) {
    --hook_tasks_;
    if (--hook_tasks_of_[*client] == 0) hook_tasks_of_.erase(*client);
  }
  finished_.notify_all();
  Schedule();
  return std::exchange(runner.work, nullptr) != nullptr;
}

bool Pool::OnWorkerReady(const pool::Ready& ready) {
  Lock lock(mutex_);
  sandbox_ = ready.sandbox();
  if (!workers_code_) workers_code_ = ready.code();
  return IsSameCode(*workers_code_, ready.code());
}

void Pool::Tick() {
  std::list<Runner> left;
  std::vector<std::shared_ptr<Work>> stuck;
  {
    Lock lock(mutex_);
    left.swap(retired_);
    for (Runner& runner : runners_) {
      if (options_.isolation == Isolation::kThread && runner.work && !runner.paused &&
          Clock::now() - runner.started > options_.limits.time + Seconds(1)) {
        stuck.push_back(std::exchange(runner.work, nullptr));
      }
    }
  }
  for (const std::shared_ptr<Work>& work : stuck) work->Finish(OutOfTime(*work, options_.limits));
}

v1::PoolStatus Pool::Status() const {
  v1::PoolStatus status;
  status.set_isolation(options_.isolation == Isolation::kThread ? "thread" : "process");
  status.set_workers(options_.workers);
  Lock lock(mutex_);
  status.set_busy(busy_);
  status.set_waiting_for_hooks(paused_);
  status.set_queued(queue_.Count([](const Queued& task) {
    const std::shared_ptr<Work> work = task.work.lock();
    return work && !work->started();
  }));
  status.set_worker_restarts(restarts_);
  status.set_sandbox(sandbox_);
  return status;
}

std::optional<pool::SystemCode> Pool::WorkersCode() const {
  Lock lock(mutex_);
  return workers_code_;
}

}  // namespace kiln
