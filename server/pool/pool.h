// Runs tasks, a fixed number at a time: each needs one of the CPU slots.
//
// Threading: a runner is a thread that drives one worker process or, under thread isolation,
// compiles. A task goes to the runner that has been idle longest, since that one has had time
// to prepare; with no slot free it waits in a fair queue. The functions of `Work` are called
// with no lock held, except for those that only answer yes or no. All methods are thread-safe.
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
  // Bounds the tasks with client hooks that have started, and so the spare runners. A client
  // may have no more of them than are still free, so one that floods gets half.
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

  // Returns at once; workers come up side by side.
  absl::Status Start();

  // Starts no more tasks. False if, after a moment, a thread is still compiling.
  bool Stop();

  // The queue does not own `work`: destroying it withdraws it. Work that is submitted
  // for several clients runs once, at the first turn of any.
  void Submit(const std::string& client, const std::shared_ptr<Work>& work);

  // Call it now and then, from one thread. It joins the threads of spare runners that have
  // left. And since a thread cannot be killed, it gives a task that is stuck on one past the
  // time limit its result; the CPU slot is lost until the task returns.
  void Tick();

  v1::PoolStatus Status() const;

  // What the first worker process loaded, once there has been one. The results of a worker
  // that has loaded anything else are marked as tainted, so that they are not cached.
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
  void Drive(Runner& runner);
  // False if the runner is no longer needed, and must end.
  bool Stays(Runner& runner);
  // Gives nothing after a second without work.
  std::shared_ptr<Work> AwaitWork(Runner& runner, bool was_idle);
  v1::HookReply CallClientWithoutSlot(Runner& runner, Work& work, v1::HookCall call);
  // False if `Tick` has already given the task a result.
  bool EndTask(Runner& runner);
  bool OnWorkerReady(const pool::Ready& ready);

  const PoolOptions options_;
  const task::DeviceLibraries& libraries_;

  mutable Mutex mutex_;
  std::condition_variable finished_;
  FairQueue<Queued> queue_ ABSL_GUARDED_BY(mutex_);
  std::list<Runner> runners_ ABSL_GUARDED_BY(mutex_);
  // Runners that have ended, or are about to, and are still to be joined.
  std::list<Runner> leaving_ ABSL_GUARDED_BY(mutex_);
  std::deque<Runner*> idle_ ABSL_GUARDED_BY(mutex_);
  // Runners whose client has answered, in line for a CPU slot.
  std::deque<Runner*> resuming_ ABSL_GUARDED_BY(mutex_);
  // Tasks that hold a CPU slot, and tasks that have given theirs up for a hook.
  uint32_t busy_ ABSL_GUARDED_BY(mutex_) = 0;
  uint32_t paused_ ABSL_GUARDED_BY(mutex_) = 0;
  // Started tasks with client hooks: in all, and for each client that has any.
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
