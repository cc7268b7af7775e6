#ifndef KILN_CLIENT_CLI_COMMAND_LINE_H_
#define KILN_CLIENT_CLI_COMMAND_LINE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"

namespace kiln::cli {

// `arguments` are those after the program's name. Any error is one of usage.
absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> arguments);

// What can follow `previous` in a command line that starts with `subcommand`: commands,
// flags or a flag's values. Nothing, where a file's name is wanted.
std::vector<std::string> Completions(const std::string& subcommand, const std::string& previous,
                                     const std::string& word);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_COMMAND_LINE_H_
