#include "server/pool/executor.h"

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace kiln {

task::TaskResult Interrupted(const Work& work, v1::Outcome outcome, const std::string& message) {
  task::TaskResult result;
  result.set_outcome(outcome);
  result.set_tainted(true);
  v1::Diagnostic& error = *result.add_diagnostics();
  error.set_severity(v1::ERROR);
  error.set_stage(std::string(work.stage()));
  error.set_message(ToValidUtf8(message));
  return result;
}

task::TaskResult OutOfTime(const Work& work, const TaskLimits& limits) {
  return Interrupted(work, v1::OUTCOME_LIMIT,
                     absl::StrCat("the compile ran past the server's time limit of ",
                                  limits.time.count(), " s in stage '", std::string(work.stage()),
                                  "'; raise kilnd's --max-job-seconds, or split the input"));
}

}  // namespace kiln
