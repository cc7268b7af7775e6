#include "server/compiler/policy/policy_hooks.h"

#include <type_traits>

#include "mlir/IR/Verifier.h"
#include "server/compiler/ir/pass_lists.h"
#include "server/compiler/policy/rules.h"
#include "server/compiler/policy/stage_io.h"
#include "server/compiler/runtime/serialize.h"
#include "server/compiler/translate/checks.h"

namespace kiln {
namespace {

bool IsLlvmStage(v1::Stage stage) { return stage >= v1::INITIAL && stage <= v1::OPTIMIZED; }

std::string Bytes(mlir::Operation& module, bool may_return) {
  return PrintStage(module, may_return);
}
std::string Bytes(const llvm::Module& module, bool) { return PrintStage(module); }
std::string Bytes(const std::string& assembly, bool) { return assembly; }
std::string Bytes(const Object& object, bool) { return object.bytes; }

}  // namespace

PolicyHooks::PolicyHooks(Session& session, const Schedule& schedule, Backend& backend,
                         Locator& locator, bool calls_client)
    : session_(session),
      schedule_(schedule),
      backend_(backend),
      locator_(locator),
      calls_client_(calls_client) {}

std::vector<Rule> PolicyHooks::RulesAt(v1::Stage stage, bool enforced_only) const {
  std::vector<Rule> rules;
  llvm::copy_if(schedule_.rules, std::back_inserter(rules), [&](const Rule& rule) {
    return rule.hook->stage() == stage && (rule.Binds() || !enforced_only);
  });
  return rules;
}

void PolicyHooks::Check(v1::Stage stage, mlir::Operation& module, bool enforced_only) {
  std::string text;
  for (const Rule& rule : RulesAt(stage, enforced_only)) {
    if (rule.hook->verify()) (void)mlir::verify(&module);
    if (!HasTextRules(rule)) continue;
    if (text.empty()) text = PrintStage(module, /*with_locations=*/false);
    const auto locate = [&](size_t offset) { return LocateInText(module, text, offset); };
    CheckTextRules(rule, text, Syntax::kMlir, locate, locator_);
  }
}

void PolicyHooks::Check(v1::Stage stage, llvm::Module& module, bool enforced_only) {
  std::string text;
  for (const Rule& rule : RulesAt(stage, enforced_only)) {
    if (rule.hook->verify()) (void)Verify(module, session_.location);
    CheckIrRules(rule, module, locator_);
    if (!HasTextRules(rule)) continue;
    if (text.empty()) text = PrintStage(module);
    const auto locate = [&](size_t offset) { return LocateInText(module, text, offset, locator_); };
    CheckTextRules(rule, text, Syntax::kLlvm, locate, locator_);
  }
}

void PolicyHooks::Check(v1::Stage stage, std::string& assembly, bool enforced_only) {
  assembly_ = &assembly;
  const Syntax syntax = backend_.traits->syntax;
  const auto locate = [&](size_t offset) { return locator_.InAssembly(assembly, syntax, offset); };
  for (const Rule& rule : RulesAt(stage, enforced_only)) {
    CheckTextRules(rule, assembly, syntax, locate, locator_);
  }
}

void PolicyHooks::Check(v1::Stage stage, Object& object, bool enforced_only) {
  object_ = &object;
  for (const Rule& rule : RulesAt(stage, enforced_only)) CheckBudgets(rule, object, locator_);
}

// What the client did to the IR could have brought in what an earlier rule denies.
void PolicyHooks::RecheckEarlierStages(v1::Stage stage, llvm::Module& module) {
  for (const v1::Stage earlier : {v1::INITIAL, v1::LINKED}) {
    if (earlier < stage) Check(earlier, module, /*enforced_only=*/true);
  }
}

LogicalResult PolicyHooks::RunPassRules(v1::Stage stage, llvm::Module& module,
                                        bool after_replacement) {
  bool changed_by_client = after_replacement;
  for (const Rule& rule : RulesAt(stage, /*enforced_only=*/after_replacement)) {
    if (!rule.hook->has_run_passes()) continue;
    changed_by_client |= !rule.enforced;
    llvm::cantFail(RunLlvmPipeline(rule.hook->run_passes(), &module,
                                   &session_.workspace.NewMachine(backend_.machine)));
    if (failed(Verify(module, session_.location))) return failure();
  }
  if (changed_by_client) RecheckEarlierStages(stage, module);
  return success();
}

LogicalResult PolicyHooks::CheckReplaceable(v1::Stage stage, EmitError emit_error) const {
  const v1::Stage states_figures = backend_.traits->states_figures_from;
  for (const Rule& rule : schedule_.rules) {
    const v1::Stage at = rule.hook->stage();
    const bool can_rerun = IsLlvmStage(at) && IsLlvmStage(stage) && !rule.hook->has_run_passes();
    const bool checked_again = at >= stage ? at != v1::OBJECT || stage < states_figures : can_rerun;
    if (checked_again || !rule.Binds()) continue;
    return emit_error() << "a hook cannot replace the output of " << v1::Stage_Name(stage)
                        << ": the operator's rule at " << v1::Stage_Name(at)
                        << " could not be enforced on it";
  }
  return success();
}

template <typename Output>
LogicalResult PolicyHooks::RunStage(v1::Stage stage, Output& output, EmitError emit_error) {
  constexpr bool kIsLlvm = std::is_same_v<Output, llvm::Module>;
  const auto apply_rules = [&](bool after_replacement) {
    if constexpr (kIsLlvm) {
      if (failed(RunPassRules(stage, output, after_replacement))) return failure();
    }
    Check(stage, output, /*enforced_only=*/false);
    return failure(session_.has_errors());
  };
  const auto call_client = [&]() -> LogicalResult {
    if (!calls_client_ || !llvm::is_contained(session_.job.client_hooks(), stage)) return success();
    v1::HookCall call;
    call.set_stage(stage);
    call.set_module(session_.module_name);
    call.set_target(session_.target_name);
    const std::string sent = Bytes(output, /*may_return=*/true);
    call.set_data(sent);
    v1::HookReply reply = session_.host.CallClient(std::move(call));
    if (reply.has_reject()) {
      return emit_error() << (reply.reject().empty() ? "rejected by the client's hook"
                                                     : reply.reject());
    }
    if (!reply.has_replace() || reply.replace() == sent) return success();
    if (failed(CheckReplaceable(stage, emit_error))) return failure();
    replaced_ = true;
    v1::File file;
    file.set_name("<" + v1::Stage_Name(stage) + " hook>");
    file.set_content(std::move(*reply.mutable_replace()));
    if constexpr (kIsLlvm || std::is_same_v<Output, mlir::Operation>) {
      if (failed(ReplaceStage(session_, file, backend_, output, locator_))) return failure();
    } else {
      output = Output{std::move(*file.mutable_content())};
    }
    return apply_rules(/*after_replacement=*/true);
  };

  const bool ok = succeeded(apply_rules(/*after_replacement=*/false)) && succeeded(call_client());
  if (ok) cleared_ = stage;
  // The dump of a stage that was rejected is the one that people want most.
  if (llvm::any_of(RulesAt(stage), [](const Rule& rule) { return rule.hook->capture(); })) {
    dumps_.push_back(NewOutput(stage, Bytes(output, /*may_return=*/false)));
    dumps_.back().set_dump_stage(stage);
  }
  if (!ok || stage != schedule_.output_stage) return success(ok);
  if constexpr (kIsLlvm) {
    if (!schedule_.stopped && ObjectFormat(session_.options()) == v1::EMIT_BITCODE) {
      output_ = NewOutput(stage, ToBitcode(output));
      output_.set_extension("bc");
      return success();
    }
  }
  output_ = NewOutput(stage, Bytes(output, /*may_return=*/false));
  return success();
}

template <typename Output>
void PolicyHooks::Install(v1::Stage stage, Hook<Output>& hook) {
  // A fatbin holds the assembly too.
  const bool is_wanted = stage == schedule_.output_stage ||
                         (stage == v1::ISA && ObjectFormat(session_.options()) == v1::EMIT_FATBIN);
  if (is_wanted || !RulesAt(stage).empty() ||
      llvm::is_contained(session_.job.client_hooks(), stage)) {
    hook = [this, stage](Output& output, EmitError emit_error) {
      return RunStage(stage, output, emit_error);
    };
  }
}

Hooks PolicyHooks::MakeHooks() {
  Hooks hooks;
  Install(v1::MLIR, hooks.mlir);
  Install(v1::INITIAL, hooks.initial);
  Install(v1::LINKED, hooks.linked);
  Install(v1::OPTIMIZED, hooks.optimized);
  Install(v1::ISA, hooks.isa);
  Install(v1::OBJECT, hooks.object);
  if (hooks.initial) {
    hooks.user_linked = [this](llvm::Module& module, EmitError) {
      Check(v1::INITIAL, module, /*enforced_only=*/true);
      return success();
    };
  }
  return hooks;
}

v1::Output PolicyHooks::NewOutput(v1::Stage stage, std::string data) const {
  v1::Output output;
  output.set_module(session_.module_name);
  output.set_target(session_.target_name);
  output.set_data(std::move(data));
  output.set_extension(stage == v1::MLIR    ? "mlir"
                       : IsLlvmStage(stage) ? "ll"
                       : stage == v1::ISA   ? backend_.traits->assembly_extension
                                            : backend_.traits->object_extension);
  return output;
}

std::vector<v1::Output> PolicyHooks::TakeDumps() {
  const bool withheld = llvm::any_of(schedule_.rules, [&](const Rule& rule) {
    return rule.Binds() && rule.hook->stage() > cleared_;
  });
  if (!withheld) return std::move(dumps_);
  return {};
}

FailureOr<v1::Output> PolicyHooks::TakeOutput() {
  if (schedule_.output_stage != v1::OBJECT) return std::move(output_);
  output_.mutable_kernels()->Add(object_->kernels.begin(), object_->kernels.end());
  if (!schedule_.stopped && ObjectFormat(session_.options()) == v1::EMIT_FATBIN) {
    FailureOr<std::string> fatbin = backend_.Fatbin(*assembly_, *object_);
    if (failed(fatbin)) return failure();
    output_.set_data(std::move(*fatbin));
    output_.set_extension(backend_.traits->fatbin_extension);
  }
  return std::move(output_);
}

}  // namespace kiln
