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

// The function that a function or loop pass is about to run on, else null.
const llvm::Function* FunctionOf(const llvm::Any& unit) {
  if (const auto* function = llvm::any_cast<const llvm::Function*>(&unit)) return *function;
  const auto* loop = llvm::any_cast<const llvm::Loop*>(&unit);
  return loop != nullptr ? (*loop)->getHeader()->getParent() : nullptr;
}

}  // namespace

void Optimize(llvm::Module& module, llvm::TargetMachine& machine,
              const llvm::DenseSet<llvm::Function*>& only_inline_into) {
  llvm::PassInstrumentationCallbacks callbacks;
  bool inlining = false;
  callbacks.registerShouldRunOptionalPassCallback([&](llvm::StringRef pass, const llvm::Any& unit) {
    inlining |= pass == "InlinerPass";
    return !inlining || !only_inline_into.contains(FunctionOf(unit));
  });
  // The settings of mlir::makeOptimizingTransformer, which takes no callbacks.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopInterleaving = true;
  tuning.LoopVectorization = tuning.SLPVectorization = true;
  llvm::PassBuilder builder(&machine, tuning, std::nullopt,
                            only_inline_into.empty() ? nullptr : &callbacks);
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
