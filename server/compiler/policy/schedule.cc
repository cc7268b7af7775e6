#include "server/compiler/policy/schedule.h"

#include "common/pattern.h"
#include "common/policy.h"
#include "server/compiler/ir/pass_lists.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

v1::Stage StageOf(v1::Emit format) {
  if (format == v1::EMIT_LLVM || format == v1::EMIT_BITCODE) return v1::OPTIMIZED;
  return format == v1::EMIT_ISA ? v1::ISA : v1::OBJECT;
}

bool Matches(const v1::Hook& hook, const std::vector<std::string>& chips) {
  return hook.target().empty() ||
         llvm::any_of(chips, [pattern = CompilePattern(hook.target())](const std::string& chip) {
           return RE2::PartialMatch(chip, *pattern);
         });
}

// Returns whether the client receives assembly or IR, from which it could build other objects.
bool ReturnsAssemblyOrIr(const Session& session) {
  return ObjectFormat(session.options()) != v1::EMIT_BIN ||
         llvm::any_of(session.job.policy().hooks(), [](const v1::Hook& hook) {
           return (hook.capture() || hook.stop()) && hook.stage() != v1::OBJECT;
         });
}

void CheckPolicy(Session& session, const v1::Policy& policy, bool enforced) {
  const auto error = [&] {
    return mlir::emitError(session.location) << (enforced ? "the operator's policy: " : "policy: ");
  };
  if (const absl::Status valid = ValidatePolicy(policy); !valid.ok()) {
    error() << std::string(valid.message());
    return;
  }
  for (const auto& [index, hook] : llvm::enumerate(policy.hooks())) {
    const auto hook_error = [&] { return error() << "hook " << index + 1 << ": "; };
    if (enforced && (hook.capture() || hook.stop())) {
      hook_error() << "capture and stop are for clients";
    }
    if (hook.stop() && session.options().emit() == v1::EMIT_MLIR) {
      hook_error() << "stop leaves no object for --emit mlir to embed";
    }
    if (hook.stop() && session.options().emit() == v1::EMIT_BUNDLE) {
      hook_error() << "stop leaves no object to bundle";
    }
    if (!Matches(hook, AllChips()) && !Matches(hook, {"spirv", "xevm"})) {
      hook_error() << "the target \"" << hook.target() << "\" matches no chip"
                   << DidYouMean(hook.target(), AllChips());
    }
    if (!hook.has_run_passes()) continue;
    if (llvm::Error problem = RunLlvmPipeline(hook.run_passes(), nullptr, nullptr)) {
      hook_error() << "run_passes: " << llvm::toString(std::move(problem));
    }
  }
}

}  // namespace

Schedule MakeSchedule(const Session& session) {
  Schedule schedule = {.output_stage = StageOf(ObjectFormat(session.options()))};
  const std::string chip = session.target_name.substr(0, session.target_name.find(':'));
  const std::vector<std::string> runs_on =
      session.job.operator_policy().hooks().empty()
          ? std::vector{chip}
          : ChipsThatRun(chip, /*as_assembly=*/ReturnsAssemblyOrIr(session));
  const v1::Stage requested = schedule.output_stage;
  for (const bool enforced : {false, true}) {
    for (const v1::Hook& hook :
         (enforced ? session.job.operator_policy() : session.job.policy()).hooks()) {
      // A client's rule matches only the target's name. An operator's rule protects the hardware,
      // so it matches every chip that can run the code.
      if (!Matches(hook, Rule{&hook, enforced}.Binds() ? runs_on : std::vector{chip})) continue;
      schedule.rules.push_back({&hook, enforced});
      if (hook.stop() && hook.stage() <= requested) {
        schedule.stopped = true;
        schedule.output_stage = std::min(schedule.output_stage, hook.stage());
      }
    }
  }
  schedule.last_stage = schedule.output_stage;
  for (const Rule& rule : schedule.rules) {
    if (rule.Binds()) schedule.last_stage = std::max(schedule.last_stage, rule.hook->stage());
  }
  return schedule;
}

LogicalResult CheckPolicies(Session& session) {
  CheckPolicy(session, session.job.operator_policy(), /*enforced=*/true);
  CheckPolicy(session, session.job.policy(), /*enforced=*/false);
  for (const int stage : session.job.client_hooks()) {
    if (stage < v1::MLIR || stage > v1::OBJECT) {
      mlir::emitError(session.location) << "a client hook names no valid stage";
    }
  }
  return failure(session.has_errors());
}

LogicalResult CheckSchedule(Session& session, v1::Stage first_stage, const VendorTraits* vendor) {
  const Schedule schedule = MakeSchedule(session);
  bool ok = true;
  const auto check = [&](v1::Stage stage, const char* what, bool enforced) {
    std::string reason;
    if (vendor == nullptr) {
      reason =
          "MLIR's own serializer compiles " + session.target_name + " targets, and has no hooks";
    } else if (stage < first_stage) {
      reason = first_stage == v1::ISA ? "the input is assembly" : "the input is LLVM IR";
    } else if (stage > schedule.output_stage && !enforced) {
      reason = "the requested output is complete at " + v1::Stage_Name(schedule.output_stage);
    } else {
      return;
    }
    ok = false;
    mlir::emitError(session.location)
        << what << " at stage " << v1::Stage_Name(stage) << " can never run: " << reason;
  };
  for (const Rule& rule : schedule.rules) {
    if (rule.enforced && !rule.Binds()) continue;
    check(rule.hook->stage(), rule.enforced ? "the operator's rule" : "a rule or dump",
          rule.enforced);
    // Spills and code size cannot be verified in such assembly, because the hardware reads no part
    // of the object that holds them.
    const bool trusts_input = vendor != nullptr && first_stage >= vendor->states_figures_from;
    if (rule.Binds() && trusts_input &&
        (rule.hook->has_max_spill_bytes() || rule.hook->has_max_code_bytes())) {
      return mlir::emitError(session.location)
             << "the operator's budget for spills or code size cannot be enforced on "
             << vendor->name << " assembly, which states its own figures";
    }
  }
  for (const int stage : session.job.client_hooks()) {
    check(static_cast<v1::Stage>(stage), "a client hook", /*enforced=*/false);
  }
  return success(ok);
}

LogicalResult CheckBypasses(Session& session, const Schedule& schedule, const Backend& backend) {
  for (const Rule& rule : schedule.rules) {
    if (!rule.Binds()) continue;
    const v1::Stage stage = rule.hook->stage();
    const auto error = [&] {
      return mlir::emitError(session.location)
             << "the operator's rule at stage " << v1::Stage_Name(stage) << " ";
    };
    if (stage == v1::MLIR && (!session.job.libraries().empty() || !backend.libraries.empty())) {
      return error() << "can never run on a linked library, which is LLVM IR";
    }
    if (stage == v1::OBJECT && !backend.flags_that_change_code.empty() &&
        ReturnsAssemblyOrIr(session)) {
      return error() << "would pass an object made with '" << backend.flags_that_change_code.front()
                     << "', and the assembly or IR that is asked for does not hold that flag; use "
                        "--emit bin without dumps, or state the limit in the kernel";
    }
  }
  return success();
}

}  // namespace kiln
