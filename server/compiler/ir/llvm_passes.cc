#include "server/compiler/ir/llvm_passes.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/Passes/PassBuilder.h"

namespace kiln {
namespace {

void Run(llvm::PassBuilder& builder, llvm::ModulePassManager& passes, llvm::Module& module) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  passes.run(module, modules);
}

}  // namespace

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  // The settings of mlir::makeOptimizingTransformer.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopInterleaving = true;
  tuning.LoopVectorization = tuning.SLPVectorization = true;
  llvm::PassBuilder builder(&machine, tuning);
  using Level = llvm::OptimizationLevel;
  const std::array levels = {Level::O0, Level::O1, Level::O2, Level::O3};
  llvm::ModulePassManager passes =
      builder.buildPerModuleDefaultPipeline(levels[static_cast<size_t>(machine.getOptLevel())]);
  Run(builder, passes, module);
}

llvm::Error RunPasses(llvm::StringRef pipeline, llvm::Module* module,
                      llvm::TargetMachine* machine) {
  llvm::PassBuilder builder(machine);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline)) return error;
  if (module != nullptr) Run(builder, passes, *module);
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
