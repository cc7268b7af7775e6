// An executor runs the tasks of one pool thread, either on that thread or in a worker process. It
// is created, used and destroyed on that one thread.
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
  // Measured from when the task starts to run, excluding the time that it waits for client hooks.
  Seconds time{120};
  // Limits a worker's resident memory, excluding the pages mapped from the program's files.
  uint64_t memory_bytes = uint64_t{4} << 30;
};

struct WorkerEvents {
  // Called when a worker has started. Returns whether it loaded the same code that the toolchain's
  // fingerprint was computed from.
  std::function<bool(const pool::Ready&)> ready;
  std::function<void()> lost;
};

// See `Host::CallClient`.
using ClientCaller = std::function<v1::HookReply(v1::HookCall)>;

class Executor {
 public:
  virtual ~Executor() = default;

  // Gets ready for a task. Called before each task, and once a second with `idle` set while there
  // is no task.
  virtual void Prepare(bool idle) = 0;

  // Runs the task, sending hook calls to `call_client`. If the task has the same job object as the
  // previous one, the job is not parsed again, because its libraries can be far larger than a task.
  virtual task::TaskResult Run(Work& work, const ClientCaller& call_client) = 0;
};

// Compiles on the calling thread, which needs `kCompilerStackBytes` of stack.
std::unique_ptr<Executor> MakeThreadExecutor(const task::DeviceLibraries& libraries,
                                             const TaskLimits& limits);

// Compiles in a confined worker process, which dies with the calling thread.
std::unique_ptr<Executor> MakeProcessExecutor(const task::DeviceLibraries& libraries,
                                              const TaskLimits& limits, WorkerEvents events);

// Builds the result for a task that was stopped or whose worker died.
task::TaskResult Interrupted(const Work& work, v1::Outcome outcome, const std::string& message);

task::TaskResult OutOfTime(const Work& work, const TaskLimits& limits);

}  // namespace kiln

#endif  // KILN_SERVER_POOL_EXECUTOR_H_
