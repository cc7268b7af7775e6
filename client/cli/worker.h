#ifndef KILN_CLIENT_CLI_WORKER_H_
#define KILN_CLIENT_CLI_WORKER_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/session.h"

namespace kiln::cli {

// Serves Bazel's worker protocol on the standard streams, until the input ends and every request
// has been answered. A request's command line is `startup_arguments` followed by the request's
// arguments.
//
// Threading: the calling thread only reads, so that it sees a cancellation at once. Each request
// runs on a separate thread, and Bazel limits their number.
absl::Status ServeBazel(const std::vector<std::string>& startup_arguments, ClientPool& clients);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_WORKER_H_
