#include "client/cli/process.h"

#include <grpc/support/log.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace kiln::cli {

void SetUpShortLivedProcess() {
  // Debian's Abseil enables deadlock detection, which slows down every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Silence gRPC's log. Every failure is returned as a status, so the log would only repeat it.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace kiln::cli
