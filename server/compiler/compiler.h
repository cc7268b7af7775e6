// The compiler as its callers see it: tasks in, results out, no LLVM types.
//
// Threading: a Compiler belongs to one thread and runs one task at a time. Any number of them can
// work in one process. They wait for each other only to run lld, and briefly to create a target
// machine.
//
// A Compiler starts no process and opens no file (see hermetic.h). It starts no thread either,
// though NVIDIA's assembler does for a large module. It recovers from LLVM's fatal errors and from
// most crashes. It cannot recover from a stack overflow, a hang or running out of memory; surviving
// those requires running it in a separate process.
#ifndef KILN_SERVER_COMPILER_COMPILER_H_
#define KILN_SERVER_COMPILER_COMPILER_H_

#include <cstddef>
#include <memory>

#include "kiln/v1/kiln.pb.h"
#include "server/compiler/runtime/host.h"
#include "server/compiler/task.pb.h"

namespace kiln {

class Workspace;

class Compiler {
 public:
  // `libraries` must outlive the compiler.
  explicit Compiler(const task::DeviceLibraries& libraries);
  ~Compiler();

  // Frees the last task's state and builds the next one's. Optional, but calling
  // it while idle takes that work off the next task. Never changes a result.
  void Prepare();

  task::TaskResult Run(const task::Task& task, Host& host);

 private:
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_COMPILER_H_
