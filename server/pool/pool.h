// Runs tasks on a fixed number of compilers.
//
// Threading: each slot has a thread of its own, which drives one worker process or, under
// thread isolation, compiles. A task goes straight to the slot that has been idle longest,
// since that one has had time to prepare; with none idle it waits in a fair queue. The
// functions of `Work` are called with no lock held. All methods are thread-safe.
#ifndef KILN_SERVER_POOL_POOL_H_
#define KILN_SERVER_POOL_POOL_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/base/mutex.h"
#include "server/pool/executor.h"
#include "server/pool/fair_queue.h"
#include "server/pool/work.h"

namespace kiln {

enum class Isolation : uint8_t { kProcess, kThread };

struct PoolOptions {
  uint32_t workers = 1;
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

  // A thread cannot be killed. This gives a task that is stuck on one past the time limit
  // its result; the slot is lost until the task returns. Call it now and then.
  void ReportStuckThreads();

  v1::PoolStatus Status() const;

 private:
  struct Slot;

  void Drive(Slot& slot);
  // Gives nothing after a second without work.
  std::shared_ptr<Work> Take(Slot& slot, bool was_idle);
  bool Stopping() const;

  const PoolOptions options_;
  const task::DeviceLibraries& libraries_;
  std::vector<std::unique_ptr<Slot>> slots_;

  mutable Mutex mutex_;
  std::condition_variable finished_;
  FairQueue<std::weak_ptr<Work>> queue_ ABSL_GUARDED_BY(mutex_);
  std::deque<Slot*> idle_ ABSL_GUARDED_BY(mutex_);
  uint32_t busy_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t restarts_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string sandbox_ ABSL_GUARDED_BY(mutex_) = "none";
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_POOL_H_
