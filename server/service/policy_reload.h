// Reloads the operator's policy, taking care that a half-written file never lifts rules by
// accident.
#ifndef KILN_SERVER_SERVICE_POLICY_RELOAD_H_
#define KILN_SERVER_SERVICE_POLICY_RELOAD_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "kiln/v1/policy.pb.h"
#include "server/base/mutex.h"

namespace kiln {

// The state of one reload. A file that is being rewritten can be empty or truncated and still parse
// as a valid policy. The file is therefore accepted only once no process has it open for writing
// and its contents have stopped changing.
class PolicyReload {
 public:
  explicit PolicyReload(std::string path) : path_(std::move(path)) {}

  // Call this periodically until it returns the policy or an error. If `rules_in_force` is set, a
  // file without hooks is an error unless it explicitly says `hooks: []`.
  std::optional<absl::StatusOr<v1::Policy>> Poll(bool rules_in_force);

 private:
  const std::string path_;
  std::optional<std::string> last_text_;
  Clock::time_point settled_at_;
  bool logged_writer_ = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_POLICY_RELOAD_H_
