// Which rules a unit is under, how far it must go, and whether they can all run.
#ifndef KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_
#define KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_

#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

struct Rule {
  const v1::Hook* hook;
  // The operator's, as opposed to the client's.
  bool enforced;

  // Whether it can fail a unit or change it, so that getting round it would matter.
  bool Binds() const {
    return enforced && (hook->severity() != v1::WARNING || hook->has_run_passes());
  }
};

struct Schedule {
  // The client's, then the operator's.
  std::vector<Rule> rules;
  // The stage whose output the client gets.
  v1::Stage output_stage;
  // A `stop` rule chose that stage, and the output is the stage's own text or bytes.
  bool stopped = false;
  // The operator's rules can take a unit past its output.
  v1::Stage last_stage;
};

// For the unit that the session names.
Schedule MakeSchedule(const Session& session);

// Validates both policies and the list of client hooks.
LogicalResult CheckPolicies(Session& session);

// Refuses rules and client hooks that the session's unit would never reach, given the stage
// at which its input enters. `vendor` is null for a target that MLIR's own serializer compiles.
LogicalResult CheckSchedule(Session& session, v1::Stage first_stage, const VendorTraits* vendor);

// Refuses the options with which code could get past one of the operator's rules.
LogicalResult CheckBypasses(Session& session, const Schedule& schedule, const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_SCHEDULE_H_
