// Implements a unit's policy rules, dumps and client hooks as `Hooks`.
//
// Each stage runs four steps. First the pass pipelines run, the client's and then the operator's.
// Second, every check runs on the result. Third, the client's hook is called; if it replaces the
// output, the operator's pipelines and all checks run again. Last, dumps are taken.
#ifndef KILN_SERVER_COMPILER_POLICY_POLICY_HOOKS_H_
#define KILN_SERVER_COMPILER_POLICY_POLICY_HOOKS_H_

#include <string>
#include <vector>

#include "server/compiler/policy/hooks.h"
#include "server/compiler/policy/schedule.h"
#include "server/compiler/policy/stage_text.h"

namespace kiln {

class PolicyHooks {
 public:
  // If `calls_client` is false, the client's hooks are not called, and are assumed to answer
  // "continue".
  PolicyHooks(Session& session, const Schedule& schedule, Backend& backend, Locator& locator,
              bool calls_client);

  // The returned hooks refer to this object, which must outlive them.
  Hooks MakeHooks();

  // Dumps are withheld until the unit has passed every binding rule of the operator's (see
  // `Rule::Binds`).
  bool WithholdsDumps() const;
  std::vector<v1::Output>& dumps() { return dumps_; }

  // Continues a unit that has already passed `stage` in another task, which produced `dumps`.
  void Resume(v1::Stage stage, std::vector<v1::Output> dumps) {
    last_passed_stage_ = stage;
    dumps_ = std::move(dumps);
  }

  // Whether a client's hook replaced a stage's output, so that compiling the unit again would not
  // reproduce it.
  bool replaced() const { return replaced_; }

 private:
  template <typename Output>
  void Install(v1::Stage stage, Hook<Output>& hook);

  template <typename Output>
  LogicalResult RunStage(v1::Stage stage, Output& output, EmitError emit_error);

  void Check(const std::vector<Rule>& rules, mlir::Operation& module);
  void Check(const std::vector<Rule>& rules, llvm::Module& module);
  void Check(const std::vector<Rule>& rules, std::string& assembly);
  void Check(const std::vector<Rule>& rules, Object& object);
  void CheckText(const std::vector<Rule>& rules,
                 llvm::function_ref<std::unique_ptr<StageText>()> print);

  LogicalResult RunPassRules(v1::Stage stage, llvm::Module& module, bool after_replacement);
  void RecheckEarlierStages(v1::Stage stage, llvm::Module& module);
  LogicalResult CheckReplaceable(v1::Stage stage, EmitError emit_error) const;
  std::vector<Rule> RulesAt(v1::Stage stage, bool enforced_only = false) const;

  Session& session_;
  const Schedule& schedule_;
  Backend& backend_;
  Locator& locator_;
  const bool calls_client_;
  bool replaced_ = false;
  // The last stage whose rules and client hook all passed.
  v1::Stage last_passed_stage_ = v1::STAGE_UNSPECIFIED;
  std::vector<v1::Output> dumps_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_POLICY_HOOKS_H_
