#include "server/compiler/passes/llvm_passes.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "mlir/ExecutionEngine/OptUtils.h"

namespace kiln {

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  const auto level = static_cast<unsigned>(machine.getOptLevel());
  llvm::cantFail(mlir::makeOptimizingTransformer(level, /*sizeLevel=*/0, &machine)(&module));
}

llvm::Error RunPasses(llvm::StringRef pipeline, llvm::Module* module,
                      llvm::TargetMachine* machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) return error;
  if (module == nullptr) return llvm::Error::success();
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  passes.run(*module, modules);
  return llvm::Error::success();
}

void NoteDiagnostics(llvm::LLVMContext& context, bool& quiet) {
  context.setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo* info, void* flag) {
        if (info->getSeverity() <= llvm::DS_Warning) *static_cast<bool*>(flag) = false;
      },
      &quiet, /*RespectFilters=*/true);
}

}  // namespace kiln
