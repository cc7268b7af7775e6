// Decides which rules apply to a unit, up to which stage it must be compiled, and whether all its
// rules can run.
#ifndef KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_
#define KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_

#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

struct Rule {
  const v1::Hook* hook;
  // True for a rule of the operator's, and false for one of the client's.
  bool enforced;

  // Whether this is an operator's rule that can fail or change a unit. Clients must not be able to
  // bypass such a rule.
  bool Binds() const {
    return enforced && (hook->severity() != v1::WARNING || hook->has_run_passes());
  }
};

struct Schedule {
  // The client's, then the operator's.
  std::vector<Rule> rules;
  // The stage whose output the client gets.
  v1::Stage output_stage;
  // Whether a `stop` rule chose `output_stage`. The output is then that stage's own text or bytes.
  bool stopped = false;
  // The last stage to run. It is later than `output_stage` if an operator's rule applies to a later
  // stage.
  v1::Stage last_stage;
};

// Returns the schedule for the session's current unit.
Schedule MakeSchedule(const Session& session);

// Validates both policies and the list of client hooks.
LogicalResult CheckPolicies(Session& session);

// Refuses rules and client hooks that the session's unit would never reach, given the stage
// at which its input enters. `vendor` is null for a target that MLIR's own serializer compiles.
LogicalResult CheckSchedule(Session& session, v1::Stage first_stage, const VendorTraits* vendor);

// Rejects combinations of options that would let code bypass one of the operator's rules.
LogicalResult CheckBypasses(Session& session, const Schedule& schedule, const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_
