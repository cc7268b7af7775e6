#ifndef KILN_CLIENT_CLI_PROCESS_H_
#define KILN_CLIENT_CLI_PROCESS_H_

namespace kiln::cli {

// Call this first in a program that lives for one or a few calls, and end such a program with
// `_exit`: shutting gRPC down would take longer than a cached compile.
void SetUpShortLivedProcess();

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_PROCESS_H_
