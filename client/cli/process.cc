#include "client/cli/process.h"

#include <grpc/support/log.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace kiln::cli {

void SetUpShortLivedProcess() {
  // Debian's Abseil checks every lock for cycles unless told not to.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Each failure comes back as a status, which gRPC would also log in its own words.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace kiln::cli
