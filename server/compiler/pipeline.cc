#include "server/compiler/pipeline.h"

#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "server/compiler/ir/llvm_passes.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/launch_facts.h"
#include "server/compiler/locate/line_tables.h"
#include "server/compiler/lower/lower.h"
#include "server/compiler/translate/checks.h"
#include "server/compiler/translate/repairs.h"
#include "server/compiler/translate/translate.h"
#include "server/compiler/translate/user_libraries.h"

namespace kiln {
namespace {

class Pipeline {
 public:
  Pipeline(Session& session, const PipelineInput& input, Backend& backend, const Hooks& hooks,
           Locator& locator)
      : session_(session), input_(input), backend_(backend), hooks_(hooks), locator_(locator) {}

  LogicalResult Run() {
    using Stage = LogicalResult (Pipeline::*)();
    static constexpr Stage kStages[] = {&Pipeline::ToMlir,   &Pipeline::ToInitial,
                                        &Pipeline::ToLinked, &Pipeline::ToOptimized,
                                        &Pipeline::ToIsa,    &Pipeline::ToObject};
    const v1::Stage first = input_.assembly != nullptr ? v1::ISA : v1::MLIR;
    for (const Stage stage :
         llvm::ArrayRef(kStages).take_front(input_.last_stage).drop_front(first - v1::MLIR)) {
      if (failed((this->*stage)()) || session_.has_errors()) return failure();
      if (is_taken_over_) break;
    }
    return success();
  }

 private:
  template <typename Output>
  LogicalResult Call(Step step, const Hook<Output>& hook, Output& output) {
    if (!hook) return failure(session_.has_errors());
    if (failed(session_.Enter(step))) return failure();
    return hook(output, [&] { return mlir::emitError(session_.location); });
  }

  LogicalResult ToMlir() {
    mlir::gpu::GPUModuleOp module = input_.mlir_module;
    if (!module) return success();
    source_facts_ = CollectSourceFacts(module, session_.options().bare_pointers());
    if (failed(session_.Enter(Step::kLower)) ||
        failed(Lower(session_, module, backend_, locator_))) {
      return failure();
    }
    return Call(Step::kMlirHooks, hooks_.mlir, *module.getOperation());
  }

  LogicalResult ToInitial() {
    if (failed(session_.Enter(input_.mlir_module ? Step::kTranslate : Step::kRead)))
      return failure();
    llvm::LLVMContext& context = *session_.workspace.Keep(std::make_unique<llvm::LLVMContext>());
    locator_.Listen(context);
    const bool directives_only = backend_.traits->only_line_directives;
    if (input_.mlir_module) {
      using Kind = mlir::LLVM::DIEmissionKind;
      if (input_.line_tables) {
        AddLineTables(input_.mlir_module,
                      directives_only ? Kind::DebugDirectivesOnly : Kind::LineTablesOnly);
      }
      SeparateOpenMpScopes(input_.mlir_module);
      module_ =
          session_.workspace.Keep(Translate(session_, input_.mlir_module, backend_, context)).get();
    } else {
      const std::string layout = backend_.machine.DataLayout();
      module_ = session_.workspace.Keep(ReadLlvm(session_, *input_.llvm_ir, context, layout)).get();
      if (module_ != nullptr && input_.line_tables) {
        AddLinesFromText(*module_, *input_.llvm_ir, directives_only);
        if (session_.options().line_info() && module_->debug_compile_units().empty()) {
          mlir::emitWarning(session_.location)
              << "--line-info has no effect: the input has no lines";
        }
      }
    }
    // MLIR states a layout only by this attribute; translation makes one up otherwise.
    const bool states_layout =
        !input_.mlir_module || input_.mlir_module->hasAttr("llvm.data_layout");
    if (module_ == nullptr ||
        failed(Retarget(session_, *module_, backend_, states_layout, locator_))) {
      return failure();
    }
    kernels_ = KernelNames(*module_);
    return Call(Step::kInitialHooks, hooks_.initial, *module_);
  }

  LogicalResult ToLinked() {
    if (failed(session_.Enter(Step::kLink))) return failure();
    if (!session_.job.libraries().empty() || !backend_.libraries.empty()) {
      if (failed(LinkUserLibraries(session_, *module_, backend_, input_.mixed_vendors, locator_)) ||
          failed(Call(Step::kInitialHooks, hooks_.user_linked, *module_)) ||
          failed(session_.Enter(Step::kLink))) {
        return failure();
      }
    }
    if (failed(backend_.LinkVendorLibraries(*module_, locator_)) ||
        failed(CheckCalls(session_, *module_, locator_))) {
      return failure();
    }
    MarkConvergent(*module_);
    if (session_.options().flush_to_zero()) {
      for (llvm::Function& function : module_->getFunctionDefs()) {
        function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
      }
    }
    return Call(Step::kLinkedHooks, hooks_.linked, *module_);
  }

  LogicalResult ToOptimized() {
    if (Offer(/*is_optimized=*/false)) return success();
    if (failed(OptimizeModule(session_, *module_, backend_)) ||
        failed(Call(Step::kOptimizedHooks, hooks_.optimized, *module_)))
      return failure();
    llvm::StringSet<> present;
    present.insert_range(KernelNames(*module_));
    for (const std::string& kernel : kernels_) {
      if (!present.contains(kernel)) (void)ReportMissing(kernel, "the optimized module");
    }
    return failure(session_.has_errors());
  }

  LogicalResult ToIsa() {
    if (input_.assembly != nullptr) {
      assembly_ = &session_.workspace.Keep(input_.assembly->content());
      return Call(Step::kIsaHooks, hooks_.isa, *assembly_);
    }
    if (failed(CheckBeforeCodegen(session_, *module_, backend_, input_.last_stage, locator_)))
      return failure();
    if (Offer(/*is_optimized=*/true)) return success();
    // Code generation changes the module, and drops its variables in shared memory.
    declared_ = Declare();
    assembly_ = &session_.workspace.Keep(backend_.GenerateCode(*module_));
    return Call(Step::kIsaHooks, hooks_.isa, *assembly_);
  }

  LogicalResult ToObject() {
    if (failed(session_.Enter(Step::kAssemble))) return failure();
    FailureOr<Object> assembled = backend_.Assemble(*assembly_, locator_);
    if (failed(assembled)) return failure();
    Object& object = session_.workspace.Keep(std::move(*assembled));
    if (module_ == nullptr) DeclareInOrderOfText(object);
    if (const std::optional<std::string> lost = CompleteReports(declared_, object))
      return ReportMissing(*lost, "the object");
    // Translation has warned of a kernel that lacks only the vendor's mark.
    if (object.kernels.empty() && module_ != nullptr && !module_->getFunctionDefs().empty() &&
        session_.result().diagnostics().empty()) {
      mlir::emitWarning(session_.location)
          << "the object has no entry point: no function is marked as a kernel (gpu.kernel)";
    }
    return Call(Step::kObjectHooks, hooks_.object, object);
  }

  std::vector<v1::KernelReport> Declare() const {
    return DeclareKernels(kernels_, source_facts_, *module_, *backend_.traits);
  }

  // Assembly declares no more of its kernels than the object does, apart from their order.
  void DeclareInOrderOfText(const Object& object) {
    if (object.kernels.size() < 2) return;
    llvm::StringSet<> kernels;
    for (const v1::KernelReport& report : object.kernels) kernels.insert(report.name());
    const Listing listing(*assembly_, backend_.traits->syntax);
    for (const Listing::Function& function : listing.functions()) {
      if (kernels.erase(function.name))
        declared_.emplace_back().set_name(std::string(function.name));
    }
  }

  bool Offer(bool is_optimized) {
    is_taken_over_ =
        input_.take_over && input_.take_over(*module_, is_optimized, [this] { return Declare(); });
    return is_taken_over_;
  }

  LogicalResult ReportMissing(const std::string& kernel, const char* what) {
    return mlir::emitError(locator_.OfSymbol(kernel))
           << "kernel '" << kernel << "' is missing from " << what
           << "; a kernel needs external linkage, and a name that the assembler takes";
  }

  Session& session_;
  const PipelineInput& input_;
  Backend& backend_;
  const Hooks& hooks_;
  Locator& locator_;
  llvm::Module* module_ = nullptr;
  std::vector<std::string> kernels_;
  SourceFacts source_facts_;
  std::vector<v1::KernelReport> declared_;
  bool is_taken_over_ = false;
  std::string* assembly_ = nullptr;
};

}  // namespace

LogicalResult RunPipeline(Session& session, const PipelineInput& input, Backend& backend,
                          const Hooks& hooks, Locator& locator) {
  return Pipeline(session, input, backend, hooks, locator).Run();
}

LogicalResult OptimizeModule(Session& session, llvm::Module& module, const Backend& backend) {
  if (failed(session.Enter(Step::kOptimize))) return failure();
  Optimize(module, session.workspace.NewMachine(backend.machine));
  AlignVariables(module, backend);
  return success();
}

LogicalResult CheckBeforeCodegen(Session& session, const llvm::Module& module,
                                 const Backend& backend, v1::Stage last_stage, Locator& locator) {
  if (failed(session.Enter(Step::kCodegen))) return failure();
  CheckSymbols(module, backend, locator);
  // Assembly can still be linked with something else; an object cannot.
  ReportUndefined(module, backend, last_stage == v1::OBJECT ? v1::ERROR : v1::WARNING, locator);
  return failure(session.has_errors());
}

}  // namespace kiln
