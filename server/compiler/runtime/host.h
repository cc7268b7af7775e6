#ifndef KILN_SERVER_COMPILER_RUNTIME_HOST_H_
#define KILN_SERVER_COMPILER_RUNTIME_HOST_H_

#include <optional>

#include "kiln/v1/kiln.pb.h"
#include "server/compiler/runtime/step.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// The stack that a thread needs to compile input at the default nesting limit.
inline constexpr size_t kCompilerStackBytes = size_t{256} << 20;

// What a running task needs from its caller. Called on the task's own thread.
class Host {
 public:
  virtual ~Host() = default;

  // Reports the task's current step, so that a crash can be attributed to it.
  virtual void Enter(Step step) = 0;

  // Polled between steps. Returning true ends the task with OUTCOME_LIMIT.
  virtual bool Cancelled() = 0;

  // Called when a Split task finds exactly one unit. If this returns true, the task compiles the
  // unit at once, from the module already in memory, into `TaskResult.only_unit`.
  virtual bool ClaimOnlyUnit(const task::Unit& unit) = 0;

  // Whether this task may use the cache of assembler outputs, through `Recall`.
  virtual bool CanRecall() = 0;

  // Returns the cached assembler output for `assembly`, if there is one. After a miss, the task can
  // put its own output in `TaskResult.assembled` to have it cached. Called at most once, and only
  // if `CanRecall` returns true.
  virtual std::optional<task::Assembled> Recall(const task::Assembly& assembly) = 0;

  // Hands a stage's whole output to the client and waits for the answer.
  virtual v1::HookReply CallClient(v1::HookCall call) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_HOST_H_
