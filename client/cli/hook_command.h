#ifndef KILN_CLIENT_CLI_HOOK_COMMAND_H_
#define KILN_CLIENT_CLI_HOOK_COMMAND_H_

#include <stop_token>
#include <vector>

#include "client/cli/invocation.h"
#include "client/cli/session.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// Runs the commands in `hooks` that are for the call's stage, each on the output of the previous
// one. A command and all its child processes are killed when it exits, when it prints more than the
// server accepts, when `stop` is requested, or when this process dies.
v1::HookReply RunHookCommands(const std::vector<HookCommand>& hooks, const v1::HookCall& call,
                              const Session& session, const std::stop_token& stop);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_HOOK_COMMAND_H_
