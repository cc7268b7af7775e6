#include "server/compiler/ir/kernels.h"

#include "common/text.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Verifier.h"

namespace kiln {

bool IsKernel(const llvm::Function& function) {
  return function.getCallingConv() == llvm::CallingConv::PTX_Kernel ||
         function.getCallingConv() == llvm::CallingConv::AMDGPU_KERNEL;
}

std::vector<std::string> KernelNames(const llvm::Module& module) {
  std::vector<std::string> names;
  for (const llvm::Function& function : module) {
    if (IsKernel(function) && !function.isDeclaration()) {
      names.push_back(ToValidUtf8(function.getName()));
    }
  }
  return names;
}

bool HasExternalVariables(const llvm::Module& module) {
  return llvm::any_of(module.globals(), [](const llvm::GlobalVariable& variable) {
    return variable.isDeclaration() && !variable.use_empty();
  });
}

void MoveFunction(llvm::Function& function, llvm::Module& module) {
  function.removeFromParent();
  module.getFunctionList().push_back(&function);
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
    if (callee == nullptr || !callee->isDeclaration()) continue;
    call->setCalledFunction(module.getOrInsertFunction(callee->getName(), callee->getFunctionType(),
                                                       callee->getAttributes()));
  }
}

LogicalResult Verify(const llvm::Module& module, mlir::Location location) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (!llvm::verifyModule(module, &stream)) return success();
  return mlir::emitError(location) << "LLVM's verifier rejects the module: " << text;
}

}  // namespace kiln
