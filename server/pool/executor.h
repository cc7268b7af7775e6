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

namespace kiln {

struct TaskLimits {
  // From when a task starts to run.
  Seconds time{120};
  // A worker's resident memory, less the program's own pages.
  uint64_t memory_bytes = uint64_t{4} << 30;
};

struct WorkerEvents {
  // Gives the confinement that the kernel granted.
  std::function<void(const std::string& sandbox)> started;
  std::function<void()> lost;
};

class Executor {
 public:
  virtual ~Executor() = default;

  // Gets ready for a task. Called before each, and with `idle` set once a second while
  // there is none.
  virtual void Prepare(bool idle) = 0;

  virtual task::TaskResult Run(Work& work) = 0;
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
