// Runs the threads of a block, a wave at a time and each wave's lanes in step.
#ifndef KILN_TESTS_EXECUTOR_INTERPRETER_H_
#define KILN_TESTS_EXECUTOR_INTERPRETER_H_

#include "tests/executor/call.h"
#include "tests/executor/globals.h"

namespace kiln::executor {

// With `backwards`, the last wave and the last lane go first.
void RunBlock(Block& block, Globals& globals, llvm::Function& kernel, Arguments arguments,
              bool backwards);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_INTERPRETER_H_
