#ifndef KILN_SERVER_COMPILER_RUNTIME_CODE_GENERATOR_H_
#define KILN_SERVER_COMPILER_RUNTIME_CODE_GENERATOR_H_

#include <memory>
#include <string>

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace kiln {

// LLVM's passes that turn one module's IR into assembly or an object. Setting them up takes a tenth
// of the time of a small compile, and can be done before the module is known.
class CodeGenerator {
 public:
  CodeGenerator(llvm::TargetMachine& machine, llvm::CodeGenFileType output)
      : machine_(machine), output_(output) {}

  // Sets up the passes ahead of time. Optional: `Run` calls it if necessary.
  void SetUp();

  // Errors go to the handler of the module's context. Call once.
  std::string Run(llvm::Module& module);

  // Whether `Run` has advanced a counter in the target machine. If so, reusing that machine would
  // produce different output than a new machine would.
  bool has_changed_machine() const { return has_changed_machine_; }

 private:
  llvm::TargetMachine& machine_;
  const llvm::CodeGenFileType output_;
  bool has_changed_machine_ = false;
  llvm::SmallString<0> text_;
  llvm::raw_svector_ostream stream_{text_};
  std::unique_ptr<llvm::legacy::PassManager> passes_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_CODE_GENERATOR_H_
