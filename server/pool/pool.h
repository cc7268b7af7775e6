// Runs tasks, a fixed number at a time. A running task holds one of the pool's CPU slots.
//
// Threading: a runner is a thread that drives one worker process or, under thread isolation, runs
// the compiler itself. A task goes to the runner that has been idle longest, because that runner
// has had the most time to prepare. If no slot is free, the task waits in a fair queue. The methods
// of `Work` are called with no lock held, except for simple queries such as `Abandoned` and
// `HasClientHooks`. All methods are thread-safe.
//
// A task that waits for a client's hook keeps its runner, which holds the half-compiled
// module, but gives up its slot. A spare runner is started if another task can use that slot.
#ifndef KILN_SERVER_POOL_POOL_H_
#define KILN_SERVER_POOL_POOL_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "absl/status/status.h"
#include "server/base/mutex.h"
#include "server/pool/executor.h"
#include "server/pool/fair_queue.h"
#include "server/pool/work.h"

namespace kiln {

enum class Isolation : uint8_t { kProcess, kThread };

struct PoolOptions {
  // The number of CPU slots.
  uint32_t workers = 1;
  // The maximum number of started tasks with client hooks, which also bounds the number of spare
  // runners. A client may start one only while it has fewer than are still free, so a client that
  // floods the server gets half.
  uint32_t max_hook_tasks = 8;
  Isolation isolation = Isolation::kProcess;
  TaskLimits limits;
};

class Pool {
 public:
  // `libraries` must outlive the pool.
  Pool(const PoolOptions& options, const task::DeviceLibraries& libraries);
  // Drops the queue and waits for running tasks.
  ~Pool();

  // Returns at once, while the workers start in parallel.
  absl::Status Start();

  // Stops starting tasks, and waits briefly for running ones. Returns false if a thread of this
  // process is still compiling.
  bool Stop();

  // The queue does not own `work`, so destroying it withdraws it. Work that is submitted for
  // several clients runs once, at the earliest turn of any of them.
  void Submit(const std::string& client, const std::shared_ptr<Work>& work);

  // Call this periodically, from one thread. It joins the threads of retired spare runners. Under
  // thread isolation it also fails each task that is stuck past the time limit. A thread cannot be
  // killed, so that task's CPU slot stays occupied until the compiler returns.
  void Tick();

  v1::PoolStatus Status() const;

  // Returns the system libraries that the first worker process loaded, or nullopt if no worker has
  // started. If a later worker loads different ones, its results are marked as tainted, so that
  // they are not cached.
  std::optional<pool::SystemCode> WorkersCode() const;

 private:
  struct Runner;
  struct Queued {
    std::weak_ptr<Work> work;
    // Set only if the task has client hooks.
    std::optional<std::string> hook_client;
  };

  absl::Status AddRunner() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Hands out the free CPU slots. Called after every change that could make a task runnable.
  void Schedule() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool MayStart(const Queued& task) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These run on the runner's own thread.
  void RunnerLoop(Runner& runner);
  // Returns true if the runner is still needed. Otherwise its thread must exit.
  bool KeepOrRetireRunner(Runner& runner);
  // Returns null if no work arrives within a second.
  std::shared_ptr<Work> AwaitWork(Runner& runner, bool was_idle);
  v1::HookReply CallClientWithoutSlot(Runner& runner, Work& work, v1::HookCall call);
  // Frees the task's CPU slot. Returns false if `Tick` has already failed the task.
  bool EndTask(Runner& runner);
  bool OnWorkerReady(const pool::Ready& ready);

  const PoolOptions options_;
  const task::DeviceLibraries& libraries_;

  mutable Mutex mutex_;
  std::condition_variable finished_;
  FairQueue<Queued> queue_ ABSL_GUARDED_BY(mutex_);
  std::list<Runner> runners_ ABSL_GUARDED_BY(mutex_);
  // Runners that have ended, or are about to, and are still to be joined.
  std::list<Runner> retired_ ABSL_GUARDED_BY(mutex_);
  std::deque<Runner*> idle_ ABSL_GUARDED_BY(mutex_);
  // Runners whose client has answered a hook, and which now wait for a CPU slot.
  std::deque<Runner*> resuming_ ABSL_GUARDED_BY(mutex_);
  // The number of tasks that hold a CPU slot, and the number that gave theirs up to wait for a
  // hook.
  uint32_t busy_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t paused_ ABSL_GUARDED_BY(mutex_) = 0;
  // The number of started tasks with client hooks, in total and for each client that has any.
  uint32_t hook_tasks_ ABSL_GUARDED_BY(mutex_) = 0;
  std::unordered_map<std::string, uint32_t> hook_tasks_of_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point keep_spares_until_ ABSL_GUARDED_BY(mutex_);
  uint64_t restarts_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string sandbox_ ABSL_GUARDED_BY(mutex_) = "none";
  std::optional<pool::SystemCode> workers_code_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_POOL_H_
