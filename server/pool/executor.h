// What a thread of the pool runs its tasks on. An executor is made, used and destroyed
// on that one thread.
#ifndef KILN_SERVER_POOL_EXECUTOR_H_
#define KILN_SERVER_POOL_EXECUTOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "server/base/mutex.h"
#include "server/compiler/task.pb.h"
#include "server/pool/work.h"
#include "server/pool/worker.pb.h"

namespace kiln {

struct TaskLimits {
  // From when a task starts to run, less the time that it is paused for hooks.
  Seconds time{120};
  // A worker's resident memory, less the program's own pages.
  uint64_t memory_bytes = uint64_t{4} << 30;
};

struct WorkerEvents {
  // Returns whether the worker has the code that the toolchain's fingerprint covers.
  std::function<bool(const pool::Ready&)> ready;
  std::function<void()> lost;
};

// As `Host::CallClient`.
using ClientCaller = std::function<v1::HookReply(v1::HookCall)>;

class Executor {
 public:
  virtual ~Executor() = default;

  // Gets ready for a task. Called before each, and with `idle` set once a second while
  // there is none.
  virtual void Prepare(bool idle) = 0;

  // Hook calls go to `call_client`. The job of the task before is not read again if it is the
  // same object, since a job's libraries can be far larger than its tasks.
  virtual task::TaskResult Run(Work& work, const ClientCaller& call_client) = 0;
};

// Compiles on the calling thread, which needs `kCompilerStackBytes` of stack.
std::unique_ptr<Executor> MakeThreadExecutor(const task::DeviceLibraries& libraries,
                                             const TaskLimits& limits);

// Compiles in a confined worker process, which dies with the calling thread.
std::unique_ptr<Executor> MakeProcessExecutor(const task::DeviceLibraries& libraries,
                                              const TaskLimits& limits, WorkerEvents events);

// The result of a task that did not end by itself.
task::TaskResult Interrupted(const Work& work, v1::Outcome outcome, const std::string& message);

task::TaskResult OutOfTime(const Work& work, const TaskLimits& limits);

}  // namespace kiln

#endif  // KILN_SERVER_POOL_EXECUTOR_H_
