#include "server/compiler/front/split.h"

#include <set>
#include <vector>

#include "common/ir_format.h"
#include "common/text.h"
#include "common/weight_marker.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/backend/foreign.h"
#include "server/compiler/front/bundles.h"
#include "server/compiler/front/launch_sizes.h"
#include "server/compiler/front/launches.h"
#include "server/compiler/front/openmp.h"
#include "server/compiler/front/options.h"
#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/pass_lists.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/locate/location_table.h"
#include "server/compiler/locate/locations.h"
#include "server/compiler/policy/schedule.h"
#include "server/compiler/runtime/names.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

// The attribute that holds a module's own targets until the request's targets replace them.
constexpr char kOwnTargets[] = "kiln.own_targets";
constexpr char kNeedsTarget[] = "give one with --target, such as sm_90 or gfx942";

// Whether the offloading handler picks an object that the gpu.binary will have.
LogicalResult CheckHandler(gpu::GPUModuleOp module) {
  const auto select =
      llvm::dyn_cast_or_null<gpu::SelectObjectAttr>(module.getOffloadingHandlerAttr());
  if (!select || !select.getTarget()) return success();
  const mlir::ArrayAttr targets = module.getTargetsAttr();
  const auto index = llvm::dyn_cast<mlir::IntegerAttr>(select.getTarget());
  if (index ? index.getValue().ult(targets.size())
            : llvm::is_contained(targets, select.getTarget())) {
    return success();
  }
  return module.emitError() << select << " picks none of the module's " << targets.size()
                            << " target(s)";
}

struct CheckedTarget {
  // Empty if the target is not valid.
  std::string label;
  // Null for a target that MLIR's own serializer compiles.
  std::unique_ptr<Backend> backend;
};

CheckedTarget CheckTarget(Session& session, mlir::Attribute target, mlir::Location location) {
  if (IsForeign(target)) {
    return {succeeded(CheckForeignTarget(target, location))
                ? target.getDialect().getNamespace().str()
                : ""};
  }
  // Suppress warnings here, because each unit reports them again when it is compiled.
  const mlir::ScopedDiagnosticHandler quiet(&session.context, [](mlir::Diagnostic& diagnostic) {
    return success(diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error);
  });
  std::unique_ptr<Backend> backend = MakeBackend(session, target, location);
  return {backend != nullptr ? backend->label : "", std::move(backend)};
}

class Planner {
 public:
  Planner(Session& session, const task::Split& split)
      : session_(session), split_(split), plan_(*session.result().mutable_plan()) {}

  LogicalResult Run() {
    session_.location = mlir::FileLineColLoc::get(&session_.context, split_.input().name(), 0, 0);
    if (failed(CheckPolicies(session_)) || failed(session_.Enter(Step::kRead)) ||
        failed(CheckOptions(session_))) {
      return failure();
    }
    if (llvm::StringRef(StripBom(split_.input().content())).trim().empty()) {
      return mlir::emitError(session_.location) << "the input is empty";
    }
    if (IsAssembly(split_.input().content())) return PlanAssembly();
    for (const std::string& chip : split_.targets()) AddRequestedTarget(chip);
    if (session_.has_errors()) return failure();
    if (failed(IsLlvmIr(split_.input().content()) ? PlanLlvm() : PlanMlir())) return failure();
    for (task::Unit& unit : *plan_.mutable_units()) unit.set_mixed_vendors(vendors_.size() > 1);
    return success();
  }

  // The code of the last unit, if that is MLIR.
  mlir::ModuleOp last_code() const { return last_code_; }

 private:
  bool emits_mlir() const { return session_.options().emit() == v1::EMIT_MLIR; }

  bool ExposesLocations() const {
    return session_.options().line_info() || !session_.job.client_hooks().empty();
  }

  // Returns whether the module's name can reach the result, because a rule, a dump or one of MLIR's
  // own serializers reads the module as MLIR.
  bool ExposesModuleName(gpu::GPUModuleOp module) const {
    const auto reads_mlir = [](const v1::Policy& policy) {
      return std::ranges::count(policy.hooks(), v1::MLIR, &v1::Hook::stage) > 0;
    };
    return reads_mlir(session_.job.policy()) || reads_mlir(session_.job.operator_policy()) ||
           llvm::any_of(module.getTargetsAttr(), IsForeign);
  }

  void AddRequestedTarget(llvm::StringRef chip) {
    const mlir::Attribute target = TargetForChip(session_, chip);
    if (target && !llvm::is_contained(requested_, target)) requested_.push_back(target);
  }

  // Returns null for an invalid target. The error is emitted only the first time.
  const CheckedTarget* Check(mlir::Attribute target, gpu::GPUModuleOp module) {
    const auto [known, is_new] = targets_.try_emplace(target.getAsOpaquePointer());
    if (is_new) known->second = CheckTarget(session_, target, module.getLoc());
    return known->second.label.empty() ? nullptr : &known->second;
  }

  // Call this only after the launches have been checked and the modules have their targets.
  void CheckSizesOfLaunches(mlir::ModuleOp root) {
    mlir::SymbolTableCollection tables;
    llvm::MapVector<std::pair<mlir::Operation*, const Backend*>, int64_t> largest;
    root.walk([&](gpu::LaunchFuncOp launch) {
      mlir::Operation* kernel =
          tables.lookupSymbolIn(launch->getParentOfType<mlir::ModuleOp>(), launch.getKernelAttr());
      auto module =
          kernel != nullptr ? llvm::dyn_cast<gpu::GPUModuleOp>(kernel->getParentOp()) : nullptr;
      if (!module || !module.getTargetsAttr()) return;
      for (const mlir::Attribute target : module.getTargetsAttr()) {
        const CheckedTarget* checked = Check(target, module);
        if (checked == nullptr || checked->backend == nullptr) continue;
        const FailureOr<int64_t> threads = CheckLaunchSizes(launch, kernel, *checked->backend);
        if (failed(threads)) return;
        int64_t& most = largest[{kernel, checked->backend.get()}];
        most = std::max(most, *threads);
      }
    });
    for (const auto& [key, threads] : largest) key.second->AllowBlockSize(key.first, threads);
  }

  void ApplyRequestedTargets(gpu::GPUModuleOp module) {
    if (requested_.empty()) return;
    auto own = llvm::dyn_cast_or_null<mlir::ArrayAttr>(module->removeAttr(kOwnTargets));
    // The request's pass pipeline may have attached targets, which then take precedence.
    if (module.getTargetsAttr()) own = module.getTargetsAttr();
    std::vector<mlir::Attribute> targets = requested_;
    for (mlir::Attribute& target : targets)
      target = own ? KeepVersions(session_, target, own) : target;
    module.setTargetsAttr(mlir::ArrayAttr::get(&session_.context, targets));
  }

  // Adds a unit for each target of `module`. The caller fills in their code.
  LogicalResult AddUnits(gpu::GPUModuleOp module, v1::Stage first_stage) {
    if (!module.getTargetsAttr() || module.getTargetsAttr().empty()) {
      return module.emitError() << "@" << module.getName() << " has no target; " << kNeedsTarget;
    }
    if ((requested_.empty() || emits_mlir()) && failed(CheckHandler(module))) return failure();
    session_.module_name = QualifiedName(module);
    for (const mlir::Attribute target : module.getTargetsAttr()) {
      const CheckedTarget* checked = Check(target, module);
      if (checked == nullptr) continue;
      session_.target_name = checked->label;
      if (failed(CheckSchedule(session_, first_stage,
                               checked->backend ? checked->backend->traits : nullptr)))
        continue;
      vendors_.insert(target.getDialect().getNamespace());
      task::Unit& unit = *plan_.add_units();
      unit.set_module(session_.module_name);
      unit.set_target(session_.target_name);
      unit.set_target_attribute(Printed(target));
      plan_.add_locations();
    }
    session_.module_name.clear();
    session_.target_name.clear();
    if (!session_.has_errors()) PlanBundles(session_, module, plan_);
    return success();
  }

  // Adds the units of an input that is not MLIR. An empty gpu.module represents the input, both
  // here and in the output of EMIT_MLIR.
  LogicalResult AddUnitsOfWholeInput(v1::Stage first_stage) {
    session_.context.loadDialect<gpu::GPUDialect>();
    const mlir::OwningOpRef<mlir::ModuleOp> root = mlir::ModuleOp::create(session_.location);
    mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(root.get().getBody());
    auto module = gpu::GPUModuleOp::create(builder, session_.location, "module");
    ApplyRequestedTargets(module);
    if (failed(AddUnits(module, first_stage))) return failure();
    if (emits_mlir()) plan_.set_host(ToBytecode(*root));
    return success();
  }

  // Keeps the input's name out of the unit, and so out of the unit's cache key.
  void HideInputName(int unit, v1::File& code) {
    if (split_.input().name().empty()) return;
    code.set_name(std::string(kInputFile));
    plan_.mutable_locations(unit)->set_input_name(split_.input().name());
  }

  LogicalResult PlanAssembly() {
    const FailureOr<std::string> text = ReadAssembly(session_, split_.input());
    if (failed(text) || failed(CheckOptionsForAssembly(session_))) return failure();
    const std::string own = ChipOfAssembly(*text);
    if (split_.targets().empty()) {
      if (own.empty())
        return mlir::emitError(session_.location) << "the assembly names no chip; " << kNeedsTarget;
      AddRequestedTarget(own);
    }
    // The modes in the assembly, as in "gfx90a:xnack-", apply unless the request specifies its own.
    for (const std::string& chip : split_.targets())
      AddRequestedTarget(own.starts_with(chip + ":") ? own : chip);
    const Syntax syntax = SyntaxOfAssembly(*text);
    for (const mlir::Attribute target : requested_) {
      const VendorTraits& vendor = *VendorOfDialect(target.getDialect().getNamespace());
      if (vendor.syntax == syntax) continue;
      return mlir::emitError(session_.location)
             << "the input is " << (syntax == Syntax::kPtx ? "PTX" : "assembly other than PTX")
             << ", which cannot be compiled for " << vendor.name << " chips";
    }
    if (session_.has_errors() || failed(AddUnitsOfWholeInput(v1::ISA))) return failure();
    for (int i = 0; i < plan_.units_size(); ++i) {
      v1::File& code = *plan_.mutable_units(i)->mutable_assembly();
      code.set_content(*text);
      HideInputName(i, code);
    }
    return success();
  }

  LogicalResult PlanLlvm() {
    if (requested_.empty()) {
      llvm::LLVMContext context;
      const auto module = ReadLlvm(session_, split_.input(), context, "");
      if (module == nullptr) return failure();
      for (const llvm::Function& function : *module) {
        const std::string chip = ChipOfFunction(function);
        if (!chip.empty() && requested_.empty() && !session_.has_errors()) AddRequestedTarget(chip);
      }
      if (requested_.empty()) {
        return mlir::emitError(session_.location) << "the IR names no chip; " << kNeedsTarget;
      }
    }
    if (failed(AddUnitsOfWholeInput(v1::INITIAL))) return failure();
    const v1::File& input = split_.input();
    // Keep a name such as "x.cu", because its extension is used to explain a parse error.
    const bool keeps_name = ExposesLocations() || !GuessSourceLanguage(input.name(), "").empty();
    for (int i = 0; i < plan_.units_size(); ++i) {
      v1::File& code = *plan_.mutable_units(i)->mutable_llvm_ir() = input;
      if (!keeps_name) HideInputName(i, code);
    }
    return success();
  }

  // Verifies the input, runs the request's passes, and moves all device code into gpu.modules.
  LogicalResult Prepare(mlir::ModuleOp root) {
    // Check the targets first. MLIR verifies a module against its targets, and its error for a
    // misspelt one is cryptic.
    root.walk([&](gpu::GPUModuleOp module) {
      if (!requested_.empty() && module.getTargetsAttr())
        module->setAttr(kOwnTargets, module.removeTargetsAttr());
      if (!module.getTargetsAttr()) return;
      for (const mlir::Attribute target : module.getTargetsAttr()) Check(target, module);
    });
    if (session_.has_errors() || failed(VerifyMlir(root)) || failed(CheckLaunches(root)))
      return failure();
    const std::string& pipeline = session_.options().pass_pipeline();
    if (!pipeline.empty() &&
        (failed(session_.Enter(Step::kLower)) || failed(RunMlirPipeline(pipeline, root)) ||
         failed(CheckLaunches(root)))) {
      return failure();
    }
    // Without a target, `kiln opt` behaves like mlir-opt, and compiles only existing gpu.modules.
    const bool takes_all = !requested_.empty() || !emits_mlir();
    if (takes_all && failed(OutlineKernels(root))) return failure();
    NormalizeDeviceModules(root, /*plain_is_device=*/takes_all);
    return success();
  }

  LogicalResult PlanMlir() {
    mlir::FallbackAsmResourceMap resources;
    mlir::ModuleOp root = ReadMlir(session_, split_.input(), &resources);
    if (!root || failed(Prepare(root))) return failure();
    const std::vector<gpu::GPUModuleOp> modules = DeviceModules(root);
    if (modules.empty() && !emits_mlir()) {
      return mlir::emitError(session_.location)
             << "there is nothing to compile: the input has no gpu.module, gpu.launch or function";
    }
    for (const gpu::GPUModuleOp module : modules) ApplyRequestedTargets(module);
    CheckSizesOfLaunches(root);
    for (gpu::GPUModuleOp module : modules) {
      const int first = plan_.units_size();
      if (failed(AddUnits(module, v1::MLIR)) || failed(CheckOpenMp(session_, module))) {
        continue;
      }
      last_code_ = *session_.workspace.Keep(Extract(module));
      auto code = llvm::cast<gpu::GPUModuleOp>(last_code_.getBody()->front());
      const bool keeps_locations = ExposesLocations() || LocationsReachOutput(code);
      if (!keeps_locations && !ExposesModuleName(module)) code.setSymName("module");
      const task::Locations locations = keeps_locations ? task::Locations() : IndexLocations(code);
      const std::string bytecode = ToBytecode(last_code_);
      if (HasWeightMarker(bytecode)) {
        return module.emitError() << "device code uses large constants that the client did not "
                                     "send; raise kilnd's --max-request-size so that it can";
      }
      for (int i = first; i < plan_.units_size(); ++i) {
        plan_.mutable_units(i)->set_mlir_bytecode(bytecode);
        *plan_.mutable_locations(i) = locations;
      }
    }
    if (emits_mlir()) plan_.set_host(ToBytecode(root, &resources));
    return success();
  }

  Session& session_;
  const task::Split& split_;
  task::Plan& plan_;
  std::vector<mlir::Attribute> requested_;
  std::map<const void*, CheckedTarget> targets_;
  std::set<llvm::StringRef> vendors_;
  mlir::ModuleOp last_code_;
};

}  // namespace

SplitResult RunSplit(const Environment& environment, const task::Split& split) {
  Session session(environment);
  Planner planner(session, split);
  task::TaskResult result = session.Run([&] { return planner.Run(); });
  if (result.outcome() != v1::OUTCOME_SUCCESS) result.clear_plan();
  return {std::move(result), planner.last_code()};
}

}  // namespace kiln
