// LLVM's instructions that only compute a value.
#ifndef KILN_TESTS_EXECUTOR_INSTRUCTIONS_H_
#define KILN_TESTS_EXECUTOR_INSTRUCTIONS_H_

#include "llvm/IR/Instruction.h"
#include "tests/executor/values.h"

namespace kiln::executor {

Value Compute(const llvm::Instruction& instruction, Arguments operands,
              const llvm::DataLayout& layout);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_INSTRUCTIONS_H_
