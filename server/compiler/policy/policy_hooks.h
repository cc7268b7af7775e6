// A unit's rules, dumps and client hooks, as `Hooks`.
//
// At each stage: pass pipelines run, the client's and then the operator's; every check
// sees the result; the client's hook is called, and if it replaces the output, all of
// that happens once more; last, dumps are taken.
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
  // Without `calls_client`, the client's hooks are taken to answer "continue".
  PolicyHooks(Session& session, const Schedule& schedule, Backend& backend, Locator& locator,
              bool calls_client);

  // They refer to this object.
  Hooks MakeHooks();

  // Dumps are withheld until every rule that binds the unit has passed.
  bool WithholdsDumps() const;
  std::vector<v1::Output>& dumps() { return dumps_; }

  // Takes up a unit that has passed `stage` in another task, which made `dumps`.
  void Resume(v1::Stage stage, std::vector<v1::Output> dumps) {
    cleared_ = stage;
    dumps_ = std::move(dumps);
  }

  // Whether the client changed the unit, so that it cannot be compiled again alike.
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
  // The last stage at which no rule of the operator's failed.
  v1::Stage cleared_ = v1::STAGE_UNSPECIFIED;
  std::vector<v1::Output> dumps_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_POLICY_HOOKS_H_
