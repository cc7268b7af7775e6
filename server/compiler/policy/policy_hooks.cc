#include "server/compiler/policy/policy_hooks.h"

#include <type_traits>

#include "mlir/IR/Verifier.h"
#include "server/compiler/ir/pass_lists.h"
#include "server/compiler/policy/rules.h"
#include "server/compiler/policy/stage_io.h"
#include "server/compiler/translate/checks.h"

namespace kiln {
namespace {

bool IsLlvmStage(v1::Stage stage) { return stage >= v1::INITIAL && stage <= v1::OPTIMIZED; }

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

void PolicyHooks::CheckText(const std::vector<Rule>& rules,
                            llvm::function_ref<std::unique_ptr<StageText>()> print) {
  if (llvm::none_of(rules, HasTextRules)) return;
  const std::unique_ptr<StageText> text = print();
  for (const Rule& rule : llvm::make_filter_range(rules, HasTextRules))
    CheckTextRules(rule, *text, locator_);
}

void PolicyHooks::Check(const std::vector<Rule>& rules, mlir::Operation& module) {
  for (const Rule& rule : rules) {
    if (rule.hook->verify()) (void)mlir::verify(&module);
  }
  CheckText(rules, [&] { return TextOfMlir(module); });
}

void PolicyHooks::Check(const std::vector<Rule>& rules, llvm::Module& module) {
  for (const Rule& rule : rules) {
    if (rule.hook->verify()) (void)Verify(module, session_.location);
    CheckIrRules(rule, module, locator_);
  }
  CheckText(rules, [&] { return TextOfLlvm(module, locator_); });
}

void PolicyHooks::Check(const std::vector<Rule>& rules, std::string& assembly) {
  CheckText(rules, [&] {
    return TextOfAssembly(assembly, backend_.traits->syntax, backend_.generated_from, locator_);
  });
}

void PolicyHooks::Check(const std::vector<Rule>& rules, Object& object) {
  // Budgets are normally checked by a separate Judge task, so that the unit's cached result is
  // valid for any budgets. With client hooks they are checked here, because a hook must not see an
  // object that a budget rejects. Such a unit is never cached anyway.
  if (session_.job.client_hooks().empty()) {
    session_.result().mutable_unjudged_kernels()->Add(object.kernels.begin(), object.kernels.end());
    return;
  }
  for (const Rule& rule : rules)
    CheckBudgets(rule, object.kernels,
                 [&](llvm::StringRef name) { return locator_.OfSymbol(name); });
}

// The client's changes to the IR could have introduced something that an operator's rule at an
// earlier stage forbids.
void PolicyHooks::RecheckEarlierStages(v1::Stage stage, llvm::Module& module) {
  for (const v1::Stage earlier : {v1::INITIAL, v1::LINKED}) {
    if (earlier < stage) Check(RulesAt(earlier, /*enforced_only=*/true), module);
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
    Check(RulesAt(stage), output);
    return failure(session_.has_errors());
  };
  const auto call_client = [&]() -> LogicalResult {
    if (!calls_client_ || !llvm::is_contained(session_.job.client_hooks(), stage)) return success();
    v1::HookCall call;
    call.set_stage(stage);
    call.set_module(session_.module_name);
    call.set_target(session_.target_name);
    const std::string sent = PrintStage(output, /*with_locations=*/true);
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
    if (failed(ReplaceStage(session_, file, backend_, output, locator_))) return failure();
    return apply_rules(/*after_replacement=*/true);
  };

  const bool ok = succeeded(apply_rules(/*after_replacement=*/false)) && succeeded(call_client());
  if (ok) last_passed_stage_ = stage;
  if constexpr (std::is_same_v<Output, Object>) {
    if (!ok)
      session_.result().mutable_rejected_kernels()->Add(output.kernels.begin(),
                                                        output.kernels.end());
  }
  // Take the dump even if the stage was rejected, since that is when users need it most.
  if (llvm::any_of(RulesAt(stage), [](const Rule& rule) { return rule.hook->capture(); })) {
    dumps_.push_back(
        NewOutput(session_, backend_, stage, PrintStage(output, /*with_locations=*/false)));
    dumps_.back().set_dump_stage(stage);
  }
  return success(ok);
}

template <typename Output>
void PolicyHooks::Install(v1::Stage stage, Hook<Output>& hook) {
  // The OBJECT hook is always installed. It records the object's kernels, which a later request
  // with budgets needs if it finds this unit in the cache.
  if (stage == v1::OBJECT || !RulesAt(stage).empty() ||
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
      Check(RulesAt(v1::INITIAL, /*enforced_only=*/true), module);
      return success();
    };
  }
  return hooks;
}

bool PolicyHooks::WithholdsDumps() const {
  return llvm::any_of(schedule_.rules, [&](const Rule& rule) {
    return rule.Binds() && rule.hook->stage() > last_passed_stage_;
  });
}

}  // namespace kiln
