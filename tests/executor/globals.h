// A loaded module's variables and functions, each at an address.
#ifndef KILN_TESTS_EXECUTOR_GLOBALS_H_
#define KILN_TESTS_EXECUTOR_GLOBALS_H_

#include "llvm/IR/Module.h"
#include "tests/executor/memory.h"

namespace kiln::executor {

class Globals {
 public:
  Globals(llvm::Module& module, Memory& memory);

  // Gives the next block shared memory of its own.
  void RenewShared(uint64_t dynamic_bytes);

  // The run-time value of a constant of the module.
  Value Evaluate(llvm::Constant* constant);

  llvm::Function* FunctionAt(uint64_t address) const;

 private:
  uint64_t Alignment(const llvm::GlobalVariable& variable) const;

  llvm::Module& module_;
  Memory& memory_;
  llvm::DenseMap<const llvm::GlobalValue*, uint64_t> addresses_;
};

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_GLOBALS_H_
