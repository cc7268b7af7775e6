#include "server/compiler/unit.h"

#include <optional>

#include "llvm/IR/Instructions.h"
#include "mlir/AsmParser/AsmParser.h"
#include "server/compiler/backend/foreign.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/locate/probe.h"
#include "server/compiler/package.h"
#include "server/compiler/pipeline.h"
#include "server/compiler/policy/policy_hooks.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

// One run of a unit through the pipeline.
class Attempt {
 public:
  enum class Purpose {
    kCompile,
    // With line tables, for the places of its diagnostics.
    kLocate,
    // With line tables, for the instruction on which code generation fails.
    kProbe,
  };

  Attempt(const Environment& environment, const task::Unit& unit, Purpose purpose)
      : session_(environment), locator_(session_), unit_(unit), purpose_(purpose) {
    session_.module_name = unit.module();
    session_.target_name = unit.target();
  }

  task::TaskResult Run(mlir::ModuleOp code) {
    task::TaskResult result = session_.Run([&] { return Compile(code); });
    if (hooks_) {
      std::vector<v1::Output> dumps = hooks_->TakeDumps();
      for (v1::Output& dump : dumps) *result.add_outputs() = std::move(dump);
    }
    if (result.outcome() == v1::OUTCOME_SUCCESS) *result.add_outputs() = std::move(output_);
    return result;
  }

  // What another attempt could add to this one's `result`, if anything.
  std::optional<Purpose> Sequel(const task::TaskResult& result) const {
    if (result.outcome() == v1::OUTCOME_LIMIT || !hooks_ || hooks_->replaced()) return std::nullopt;
    if (locator_.over_limit) return std::nullopt;
    // A failure that has no place at all is the code generator's.
    if (session_.step() == Step::kCodegen && !locator_.rough && session_.has_errors()) {
      return Purpose::kProbe;
    }
    return locator_.rough ? std::optional(Purpose::kLocate) : std::nullopt;
  }

  // Whether a probe's one diagnostic names the instruction at fault, at its source.
  bool found_culprit() const { return found_culprit_; }

 private:
  LogicalResult Compile(mlir::ModuleOp code) {
    if (failed(session_.Enter(Step::kRead))) return failure();
    PipelineInput input = {
        .line_tables = purpose_ != Purpose::kCompile || session_.options().line_info(),
        .mixed_vendors = unit_.mixed_vendors()};
    if (unit_.has_llvm_ir()) {
      locator_.llvm_input = input.llvm_ir = &unit_.llvm_ir();
      session_.location = mlir::FileLineColLoc::get(&session_.context, input.llvm_ir->name(), 0, 0);
    } else {
      if (!code) code = ReadOwnBytecode(session_, unit_.mlir_bytecode());
      if (!code) return failure();
      input.mlir_module = llvm::cast<gpu::GPUModuleOp>(code.getBody()->front());
      locator_.mlir_module = input.mlir_module;
      session_.location = input.mlir_module.getLoc();
    }
    session_.workspace.WillParse(unit_.target_attribute());
    const mlir::Attribute target =
        mlir::parseAttribute(unit_.target_attribute(), &session_.context);
    if (!target) return failure();
    if (IsForeign(target)) {
      return Deliver(SerializeForeign(session_, input.mlir_module, target), input.mlir_module,
                     target);
    }

    backend_ = MakeBackend(session_, target, session_.location);
    if (backend_ == nullptr) return failure();
    schedule_ = MakeSchedule(session_);
    input.last_stage = schedule_.last_stage;
    hooks_.emplace(session_, schedule_, *backend_, locator_, purpose_ == Purpose::kCompile);
    if (purpose_ == Purpose::kProbe) return Probe(input);
    if (failed(RunPipeline(session_, input, *backend_, hooks_->MakeHooks(), locator_)) ||
        failed(session_.Enter(Step::kPackage))) {
      return failure();
    }
    return Deliver(hooks_->TakeOutput(), input.mlir_module, backend_->attribute);
  }

  LogicalResult Deliver(FailureOr<v1::Output> output, gpu::GPUModuleOp module,
                        mlir::Attribute target) {
    if (failed(output)) return failure();
    output_ = std::move(*output);
    output_.set_module(unit_.module());
    output_.set_target(unit_.target());
    if (output_.data().size() > session_.job.max_output_bytes()) {
      return session_.EmitLimit(session_.location)
             << "the output has " << output_.data().size() << " bytes, over the limit of "
             << session_.job.max_output_bytes();
    }
    if (session_.options().emit() == v1::EMIT_MLIR) {
      output_.set_data(WrapObject(session_, module, target, output_.data()));
    }
    return success();
  }

  LogicalResult Probe(PipelineInput input) {
    if (input.mlir_module) locator_.RememberOperations(input.mlir_module);
    Hooks hooks = hooks_->MakeHooks();
    hooks.optimized = [&, rules = hooks.optimized](llvm::Module& module, EmitError emit_error) {
      if (rules && failed(rules(module, emit_error))) return failure();
      const llvm::Instruction* culprit = FindUnsupported(
          session_, module, {backend_->machine, backend_->traits->kernel_convention});
      if (culprit == nullptr) return success();
      const mlir::Location location = locator_.Of(*culprit);
      session_.result().clear_diagnostics();
      mlir::emitRemark(location) << "cannot compile " << Name(*culprit, location) << " for "
                                 << backend_->Describe();
      found_culprit_ = true;
      return success();
    };
    input.last_stage = v1::OPTIMIZED;
    return RunPipeline(session_, input, *backend_, hooks, locator_);
  }

  // "'nvvm.elect.sync' (llvm.nvvm.elect.sync)", "'llvm.fdiv' (fdiv on fp128)"...
  std::string Name(const llvm::Instruction& instruction, mlir::Location location) const {
    const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
    if (call != nullptr && call->isInlineAsm()) return "this inline assembly";
    std::string name = instruction.getOpcodeName();
    if (call != nullptr) {
      name = call->getCalledOperand()->getName();
    } else if (!instruction.getType()->isVoidTy() || instruction.getNumOperands() > 0) {
      const bool has_result =
          !instruction.getType()->isVoidTy() && !llvm::isa<llvm::CmpInst>(instruction);
      name += " of " + Printed(*(has_result ? &instruction : instruction.getOperand(0))->getType());
    }
    if (const auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
      name += ", aligned to " + std::to_string(atomic->getAlign().value());
    }
    if (const auto scope = llvm::getAtomicSyncScopeID(&instruction);
        scope && *scope != llvm::SyncScope::System) {
      name += ", in scope \"" + instruction.getContext().getSyncScopeName(*scope)->str() + "\"";
    }
    const std::string written = locator_.DescribeOperation(location);
    return written.empty() ? name : written + " (" + name + ")";
  }

  Session session_;
  Locator locator_;
  const task::Unit& unit_;
  const Purpose purpose_;
  std::unique_ptr<Backend> backend_;
  Schedule schedule_ = {};
  std::optional<PolicyHooks> hooks_;
  v1::Output output_;
  bool found_culprit_ = false;
};

void CopyPlace(const v1::Diagnostic& from, v1::Diagnostic& to) {
  if (from.line() == 0) return;
  to.set_file(from.file());
  to.set_line(from.line());
  to.set_column(from.column());
}

// Moves each diagnostic to where the second attempt put its twin.
void AdoptPlaces(const task::TaskResult& located, task::TaskResult& result) {
  std::multimap<std::string, const v1::Diagnostic*> twins;
  for (const v1::Diagnostic& diagnostic : located.diagnostics()) {
    twins.emplace(diagnostic.message(), &diagnostic);
  }
  for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
    const auto twin = twins.lower_bound(diagnostic.message());
    if (twin == twins.end() || twin->first != diagnostic.message()) continue;
    CopyPlace(*twin->second, diagnostic);
    twins.erase(twin);
  }
}

// Puts the name and place of the instruction at fault into the first error.
void AdoptCulprit(const v1::Diagnostic& culprit, task::TaskResult& result) {
  for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
    if (diagnostic.severity() != v1::ERROR) continue;
    CopyPlace(culprit, diagnostic);
    diagnostic.set_message(culprit.message() + ": " + diagnostic.message());
    return;
  }
}

}  // namespace

task::TaskResult RunUnit(const Environment& environment, const task::Unit& unit,
                         mlir::ModuleOp code) {
  std::optional<Attempt> attempt(std::in_place, environment, unit, Attempt::Purpose::kCompile);
  task::TaskResult result = attempt->Run(code);
  const std::optional<Attempt::Purpose> purpose = attempt->Sequel(result);
  if (!purpose) return result;

  attempt.emplace(environment, unit, *purpose);
  const task::TaskResult second = attempt->Run(nullptr);
  if (attempt->found_culprit()) {
    AdoptCulprit(second.diagnostics(0), result);
  } else {
    AdoptPlaces(second, result);
  }
  if (second.tainted()) result.set_tainted(true);
  return result;
}

}  // namespace kiln
