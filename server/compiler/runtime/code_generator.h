#ifndef KILN_SERVER_COMPILER_RUNTIME_CODE_GENERATOR_H_
#define KILN_SERVER_COMPILER_RUNTIME_CODE_GENERATOR_H_

#include <memory>
#include <string>

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace kiln {

// LLVM's passes from IR to assembly or to an object, for one module. Setting them up takes a tenth
// of a small compile, and can be done before the module is known.
class CodeGenerator {
 public:
  CodeGenerator(llvm::TargetMachine& machine, llvm::CodeGenFileType output)
      : machine_(machine), output_(output) {}

  // Optional.
  void SetUp();

  // Errors go to the handler of the module's context. Call once.
  std::string Run(llvm::Module& module);

  // Whether `Run` has advanced a counter in the target machine, so that the machine would give
  // another module other text than a new one does.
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
