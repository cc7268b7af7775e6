#include "server/compiler/runtime/dialects.h"

#include "llvm/Support/TargetSelect.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/OpenMP/OpenMPToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/XeVM/XeVMToLLVMIRTranslation.h"

// Replaces the registration function of each LLVM back end that is not linked (see
// StaticLlvm.cmake).
extern "C" void KilnSkipBackEnd() {}

namespace kiln {

void InitializeLlvm() {
  [[maybe_unused]] static const bool done = [] {
    // These initialize only the back ends that are linked.
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
    mlir::registerAllPasses();
    return true;
  }();
}

std::unique_ptr<mlir::MLIRContext> MakeContext() {
  static const mlir::DialectRegistry* const registry = [] {
    auto* all = new mlir::DialectRegistry;
    mlir::registerAllDialects(*all);
    mlir::registerAllExtensions(*all);
    mlir::registerBuiltinDialectTranslation(*all);
    mlir::registerGPUDialectTranslation(*all);
    mlir::registerLLVMDialectTranslation(*all);
    mlir::registerNVVMDialectTranslation(*all);
    mlir::registerOpenMPDialectTranslation(*all);
    mlir::registerROCDLDialectTranslation(*all);
    mlir::registerXeVMDialectTranslation(*all);
    return all;
  }();
  auto context =
      std::make_unique<mlir::MLIRContext>(*registry, mlir::MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

}  // namespace kiln
