// Turns the passes on a `kiln opt` command line into a request.
#ifndef KILN_CLIENT_CLI_OPT_PASSES_H_
#define KILN_CLIENT_CLI_OPT_PASSES_H_

#include "absl/status/status.h"
#include "client/cli/invocation.h"

namespace kiln::cli {

inline constexpr char kToBinaryPass[] = "gpu-module-to-binary";
inline constexpr char kNvvmPipeline[] = "gpu-lower-to-nvvm-pipeline";

// Builds the request's pipelines from the passes of --pass-pipeline followed by `call.passes`. One
// of them must be `kToBinaryPass` or `kNvvmPipeline`. The server runs the passes before that one on
// the input, and the passes after it on the output.
absl::Status ApplyPasses(Invocation& call);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_OPT_PASSES_H_
