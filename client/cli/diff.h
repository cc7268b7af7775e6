#ifndef KILN_CLIENT_CLI_DIFF_H_
#define KILN_CLIENT_CLI_DIFF_H_

#include "client/cli/invocation.h"
#include "client/cli/session.h"

namespace kiln::cli {

// `kiln diff`: shows the kernels whose figures differ between two outputs of `kiln compile --json`.
ExitStatus RunDiff(const Invocation& invocation, const Session& session);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DIFF_H_
