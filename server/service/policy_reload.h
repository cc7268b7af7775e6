// Reads the operator's policy again, without ever taking an accident for a wish to lift rules.
#ifndef KILN_SERVER_SERVICE_POLICY_RELOAD_H_
#define KILN_SERVER_SERVICE_POLICY_RELOAD_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "kiln/v1/policy.pb.h"
#include "server/base/mutex.h"

namespace kiln {

// One reload. A file that is being rewritten is empty, or ends early, and can still be a
// valid policy. So it counts only once nobody is writing it and it has stopped changing.
class PolicyReload {
 public:
  explicit PolicyReload(std::string path) : path_(std::move(path)) {}

  // Call it now and then, until it gives the policy or an error. While there are rules in
  // force, a file without hooks is an error unless it says `hooks: []`.
  std::optional<absl::StatusOr<v1::Policy>> Poll(bool rules_in_force);

 private:
  const std::string path_;
  std::optional<std::string> last_text_;
  Clock::time_point settled_at_;
  bool logged_writer_ = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_POLICY_RELOAD_H_
