// Turns the passes on a `kiln opt` command line into a request.
#ifndef KILN_CLIENT_CLI_OPT_PASSES_H_
#define KILN_CLIENT_CLI_OPT_PASSES_H_

#include "absl/status/status.h"
#include "client/cli/invocation.h"

namespace kiln::cli {

inline constexpr char kToBinaryPass[] = "gpu-module-to-binary";
inline constexpr char kNvvmPipeline[] = "gpu-lower-to-nvvm-pipeline";

// Takes the passes of --pass-pipeline and then `call.passes`, of which one must be one of the two
// above. The server runs those before it on the input, and those after it on the output.
absl::Status ApplyPasses(Invocation& call);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_OPT_PASSES_H_
