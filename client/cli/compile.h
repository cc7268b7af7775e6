#ifndef KILN_CLIENT_CLI_COMPILE_H_
#define KILN_CLIENT_CLI_COMPILE_H_

#include "client/cli/invocation.h"
#include "client/cli/session.h"
#include "client/client.h"

namespace kiln::cli {

// Runs `kiln compile` or `kiln opt`, and gives the worst status of any input.
ExitStatus RunCompile(const Invocation& invocation, const Session& session, Client& client);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_COMPILE_H_
