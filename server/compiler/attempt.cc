#include "server/compiler/attempt.h"

#include "mlir/AsmParser/AsmParser.h"
#include "server/compiler/backend/foreign.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/launch_facts.h"
#include "server/compiler/locate/probe.h"
#include "server/compiler/package.h"
#include "server/compiler/pieces.h"
#include "server/compiler/policy/rules.h"

namespace kiln {

Attempt::Attempt(const Environment& environment, const task::Unit& unit)
    : session_(environment), locator_(session_), unit_(unit) {
  if (!session_.job.client_hooks().empty()) session_.module_name = unit.module();
  session_.target_name = unit.target();
  input_.line_tables = session_.options().line_info();
  input_.mixed_vendors = unit.mixed_vendors();
}

task::TaskResult Attempt::Run(llvm::function_ref<LogicalResult()> work) {
  task::TaskResult result =
      session_.Run([&] { return failure(failed(session_.Enter(Step::kRead)) || failed(work())); });
  is_tainted_ = result.tainted();
  const bool ok = result.outcome() == v1::OUTCOME_SUCCESS;
  if (!ok) {
    result.clear_pieces();
    result.clear_declared_kernels();
    result.clear_bundle_part();
  }
  if (result.outcome() != v1::OUTCOME_FAILED) result.clear_rejected_kernels();
  // The dumps of a divided unit go no further than its Join task.
  const bool is_divided = !result.pieces().empty();
  if (policy_ && (is_divided || !policy_->WithholdsDumps())) {
    for (v1::Output& dump : policy_->dumps()) *result.add_outputs() = std::move(dump);
  }
  const bool is_only_bundled = unit_.is_bundled() && session_.options().emit() == v1::EMIT_BUNDLE;
  if (ok && !is_divided && !is_only_bundled) *result.add_outputs() = std::move(delivered_);
  return result;
}

LogicalResult Attempt::ReadCode(mlir::ModuleOp code) {
  if (unit_.has_llvm_ir()) locator_.llvm_input = input_.llvm_ir = &unit_.llvm_ir();
  if (unit_.has_assembly()) locator_.assembly_input = input_.assembly = &unit_.assembly();
  if (const v1::File* file = unit_.has_llvm_ir() ? input_.llvm_ir : input_.assembly) {
    session_.location = mlir::FileLineColLoc::get(&session_.context, file->name(), 0, 0);
    return success();
  }
  if (!code) code = ReadOwnBytecode(session_, unit_.mlir_bytecode());
  if (!code) return failure();
  locator_.mlir_module = input_.mlir_module =
      llvm::cast<mlir::gpu::GPUModuleOp>(code.getBody()->front());
  session_.location = input_.mlir_module.getLoc();
  return success();
}

// Leaves no backend for a target that MLIR's own serializer compiles.
LogicalResult Attempt::SetUp(bool calls_client) {
  target_ = mlir::parseAttribute(unit_.target_attribute(), &session_.context);
  if (!target_ || IsForeign(target_)) return success(target_ != nullptr);
  backend_ = MakeBackend(session_, target_, session_.location);
  if (backend_ == nullptr) return failure();
  schedule_ = MakeSchedule(session_);
  input_.last_stage = schedule_.last_stage;
  hooks_ = policy_.emplace(session_, schedule_, *backend_, locator_, calls_client).MakeHooks();
  output_.emplace(session_, schedule_, *backend_, unit_.is_bundled());
  // Whatever looks at the assembly needs that of the whole module. And if a piece fails, the
  // unit is compiled again, which a client's hook must not see.
  may_divide_ &=
      !hooks_.isa && schedule_.output_stage == v1::OBJECT && session_.job.client_hooks().empty();
  output_->Attach(hooks_);
  return CheckBypasses(session_, schedule_, *backend_);
}

void Attempt::OfferDivision() {
  input_.take_over = [this](llvm::Module& module, bool is_optimized,
                            PipelineInput::Declare declare) {
    const bool with_assembly = output_->is_fatbin_with_assembly();
    // A rule at OPTIMIZED and a fatbin's PTX both need the whole module optimized.
    if (!is_optimized && (hooks_.optimized || with_assembly)) return false;
    task::TaskResult& result = session_.result();
    const auto note_kernels = [&] {
      for (v1::KernelReport& kernel : declare()) *result.add_declared_kernels() = std::move(kernel);
    };
    for (task::Piece& piece :
         Divide(session_, module, *backend_, {is_optimized, with_assembly}, note_kernels))
      *result.add_pieces() = std::move(piece);
    return !result.pieces().empty();
  };
}

LogicalResult Attempt::RunToOutput(mlir::ModuleOp code, bool calls_client) {
  if (failed(ReadCode(code)) || failed(SetUp(calls_client))) return failure();
  if (backend_ == nullptr)
    return Deliver(SerializeForeign(session_, input_.mlir_module, target_), target_);
  if (may_divide_) OfferDivision();
  if (failed(RunPipeline(session_, input_, *backend_, hooks_, locator_))) return failure();
  if (!session_.result().pieces().empty()) return success();
  return failure(failed(session_.Enter(Step::kPackage)) ||
                 failed(Deliver(output_->Take(), backend_->attribute)));
}

LogicalResult Attempt::Deliver(FailureOr<v1::Output> output, mlir::Attribute target) {
  if (failed(output)) return failure();
  delivered_ = std::move(*output);
  delivered_.set_target(unit_.target());
  if (delivered_.data().size() > session_.job.max_output_bytes()) {
    return session_.EmitLimit(session_.location)
           << "the output has " << delivered_.data().size() << " bytes, over the limit of "
           << session_.job.max_output_bytes() << "; raise kilnd's --max-output-size";
  }
  if (session_.options().emit() == v1::EMIT_MLIR)
    delivered_.set_data(WrapObject(session_, input_.mlir_module, target, delivered_.data()));
  return success();
}

task::TaskResult Attempt::Compile(mlir::ModuleOp code, bool may_divide) {
  may_divide_ = may_divide;
  task::TaskResult result = Run([&] { return RunToOutput(code, /*calls_client=*/true); });
  result.set_second_attempt(WantedSecondAttempt(result));
  return result;
}

task::SecondAttempt Attempt::WantedSecondAttempt(const task::TaskResult& result) const {
  // What a hook has replaced cannot be compiled again alike.
  if (result.outcome() == v1::OUTCOME_LIMIT || !policy_ || policy_->replaced() ||
      locator_.over_limit)
    return task::NO_SECOND_ATTEMPT;
  if (locator_.needs_line_tables) return task::WITH_LINE_TABLES;
  // A failure that has no place at all is the code generator's.
  return session_.step() == Step::kCodegen && session_.has_errors() ? task::PROBE
                                                                    : task::NO_SECOND_ATTEMPT;
}

std::optional<task::TaskResult> Attempt::Join(const task::Join& join) {
  bool is_linked = false;
  task::TaskResult result = Run([&] {
    for (const v1::Diagnostic& diagnostic : join.divided().diagnostics())
      session_.Adopt(diagnostic);
    // Only diagnostics and gpu.binary need the code, which takes a while to read.
    const bool needs_code =
        session_.options().emit() == v1::EMIT_MLIR || !join.divided().diagnostics().empty();
    if ((needs_code && failed(ReadCode(nullptr))) || failed(SetUp(/*calls_client=*/false)) ||
        failed(session_.Enter(Step::kAssemble)))
      return failure();
    std::vector<Object> pieces;
    for (const task::TaskResult& piece : join.pieces()) {
      const v1::Output& output = piece.outputs(0);
      pieces.push_back({output.data(), {output.kernels().begin(), output.kernels().end()}});
    }
    if (output_->is_fatbin_with_assembly()) {
      (void)hooks_.isa(pieces.back().bytes, nullptr);
      pieces.pop_back();
    }
    std::optional<Object> object = backend_->Link(std::move(pieces));
    const auto& declared = join.divided().declared_kernels();
    is_linked = object && !CompleteReports(std::vector(declared.begin(), declared.end()), *object);
    return is_linked ? FinishJoin(join, *object) : failure();
  });
  if (!is_linked && !is_tainted_ && result.outcome() != v1::OUTCOME_LIMIT) return std::nullopt;
  result.set_second_attempt(join.divided().second_attempt());
  return result;
}

LogicalResult Attempt::FinishJoin(const task::Join& join, Object& object) {
  policy_->Resume(v1::ISA, {join.divided().outputs().begin(), join.divided().outputs().end()});
  if (failed(session_.Enter(Step::kObjectHooks)) ||
      failed(hooks_.object(object, [&] { return mlir::emitError(session_.location); })) ||
      failed(session_.Enter(Step::kPackage))) {
    return failure();
  }
  if (session_.options().emit() == v1::EMIT_MLIR && backend_->traits->describes_kernels_in_mlir) {
    input_.last_stage = v1::MLIR;
    if (failed(RunPipeline(session_, input_, *backend_, {}, locator_))) return failure();
  }
  return Deliver(output_->Take(), backend_->attribute);
}

task::TaskResult Attempt::Judge(const task::Judge& judge) {
  const std::vector<v1::KernelReport> kernels(judge.kernels().begin(), judge.kernels().end());
  // Only a violation needs the code, which takes a while to read.
  bool has_read_code = false;
  const auto place_of = [&](llvm::StringRef kernel) {
    if (!std::exchange(has_read_code, true)) (void)ReadCode(nullptr);
    return locator_.OfSymbol(kernel);
  };
  return session_.Run([&] {
    if (failed(session_.Enter(Step::kObjectHooks))) return failure();
    for (const Rule& rule : MakeSchedule(session_).rules) {
      if (rule.hook->stage() != v1::OBJECT) continue;
      if (rule.Binds()) session_.result().set_withholds_dumps(true);
      CheckBudgets(rule, kernels, place_of);
    }
    return success();
  });
}

task::TaskResult Attempt::Locate() {
  input_.line_tables = true;
  return Run([&] { return RunToOutput(nullptr, /*calls_client=*/false); });
}

std::optional<v1::Diagnostic> Attempt::Probe() {
  input_.line_tables = true;
  std::optional<v1::Diagnostic> culprit;
  Run([&] {
    if (failed(ReadCode(nullptr)) || failed(SetUp(/*calls_client=*/false))) return failure();
    if (input_.mlir_module) locator_.RememberOperations(input_.mlir_module);
    input_.take_over = [&](llvm::Module& module, bool is_optimized, PipelineInput::Declare) {
      if (!is_optimized) return false;
      const std::string chip = backend_->Describe();
      if (const llvm::Instruction* found = FindUnsupported(
              session_, module, {backend_->machine, backend_->traits->kernel_convention})) {
        culprit = session_.Describe(
            v1::NOTE, locator_.Of(*found),
            "cannot compile " + DescribeInstruction(*found, locator_) + " for " + chip);
      }
      return true;
    };
    return RunPipeline(session_, input_, *backend_, hooks_, locator_);
  });
  return culprit;
}

}  // namespace kiln
