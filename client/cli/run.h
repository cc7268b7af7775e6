#ifndef KILN_CLIENT_CLI_RUN_H_
#define KILN_CLIENT_CLI_RUN_H_

#include <string>
#include <vector>

#include "client/cli/invocation.h"
#include "client/cli/session.h"

namespace kiln::cli {

// Runs one command line, given without the program's name.
ExitStatus Run(const std::vector<std::string>& arguments, const Session& session);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_RUN_H_
