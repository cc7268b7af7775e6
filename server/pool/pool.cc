#include "server/pool/pool.h"

#include <utility>

#include "server/compiler/compiler.h"
#include "server/pool/thread.h"

namespace kiln {

// The pool's mutex guards `work` and `started`.
struct Pool::Slot {
  std::condition_variable wake;
  // Whoever takes it from here owes it a result.
  std::shared_ptr<Work> work;
  Clock::time_point started;
  // Last, so that it is joined first.
  Thread thread;
};

Pool::Pool(const PoolOptions& options, const task::DeviceLibraries& libraries)
    : options_(options), libraries_(libraries) {}

Pool::~Pool() {
  Stop();
  slots_.clear();
}

bool Pool::Stop() {
  Lock lock(mutex_);
  stopping_ = true;
  for (Slot* slot : idle_) slot->wake.notify_one();
  const Clock::time_point deadline = After(Seconds(2));
  while (busy_ > 0 && lock.WaitUntil(finished_, deadline)) {
  }
  return busy_ == 0 || options_.isolation == Isolation::kProcess;
}

absl::Status Pool::Start() {
  const size_t stack_bytes =
      options_.isolation == Isolation::kThread ? kCompilerStackBytes : size_t{8} << 20;
  while (slots_.size() < options_.workers) {
    Slot& slot = *slots_.emplace_back(std::make_unique<Slot>());
    absl::Status started = slot.thread.Start(stack_bytes, [this, &slot] { Drive(slot); });
    if (!started.ok()) return started;
  }
  return absl::OkStatus();
}

void Pool::Submit(const std::string& client, const std::shared_ptr<Work>& work) {
  Slot* slot = nullptr;
  {
    Lock lock(mutex_);
    if (work->started()) return;
    if (idle_.empty()) return queue_.Push(client, work);
    work->Start();
    slot = idle_.front();
    idle_.pop_front();
    slot->work = work;
    slot->started = Clock::now();
    ++busy_;
  }
  slot->wake.notify_one();
}

std::shared_ptr<Work> Pool::Take(Slot& slot, bool was_idle) {
  Lock lock(mutex_);
  while (!queue_.empty() && !stopping_) {
    std::shared_ptr<Work> work = queue_.Pop().lock();
    if (!work || work->Abandoned() || !work->Start()) continue;
    slot.work = work;
    slot.started = Clock::now();
    ++busy_;
    return work;
  }
  idle_.insert(was_idle ? idle_.begin() : idle_.end(), &slot);
  const Clock::time_point until = After(Seconds(1));
  while (!slot.work && !stopping_ && lock.WaitUntil(slot.wake, until)) {
  }
  std::erase(idle_, &slot);
  return slot.work;
}

void Pool::Drive(Slot& slot) {
  const auto started = [this](const std::string& sandbox) {
    Lock lock(mutex_);
    sandbox_ = sandbox;
  };
  const auto lost = [this] {
    Lock lock(mutex_);
    ++restarts_;
  };
  const std::unique_ptr<Executor> executor =
      options_.isolation == Isolation::kThread
          ? MakeThreadExecutor(libraries_, options_.limits)
          : MakeProcessExecutor(libraries_, options_.limits, {started, lost});
  for (bool idle = false; !Stopping();) {
    executor->Prepare(idle);
    const std::shared_ptr<Work> work = Take(slot, idle);
    idle = work == nullptr;
    if (idle) continue;
    task::TaskResult result = executor->Run(*work);
    {
      Lock lock(mutex_);
      --busy_;
      finished_.notify_all();
      if (!std::exchange(slot.work, nullptr)) continue;
    }
    work->Finish(std::move(result));
  }
}

bool Pool::Stopping() const {
  Lock lock(mutex_);
  return stopping_;
}

void Pool::ReportStuckThreads() {
  if (options_.isolation != Isolation::kThread) return;
  for (const std::unique_ptr<Slot>& slot : slots_) {
    std::shared_ptr<Work> stuck;
    {
      Lock lock(mutex_);
      const bool overdue = Clock::now() - slot->started > options_.limits.time + Seconds(1);
      if (overdue) stuck.swap(slot->work);
    }
    if (stuck) stuck->Finish(OutOfTime(*stuck, options_.limits));
  }
}

v1::PoolStatus Pool::Status() const {
  v1::PoolStatus status;
  status.set_isolation(options_.isolation == Isolation::kThread ? "thread" : "process");
  status.set_workers(options_.workers);
  Lock lock(mutex_);
  status.set_busy(busy_);
  status.set_queued(queue_.Count([](const std::weak_ptr<Work>& entry) {
    const std::shared_ptr<Work> work = entry.lock();
    return work && !work->started();
  }));
  status.set_worker_restarts(restarts_);
  status.set_sandbox(sandbox_);
  return status;
}

}  // namespace kiln
