#ifndef KILN_CLIENT_CLI_COMMAND_LINE_H_
#define KILN_CLIENT_CLI_COMMAND_LINE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/invocation.h"

namespace kiln::cli {

// `arguments` excludes the program's name. Every error is a usage error.
absl::StatusOr<Invocation> ParseCommandLine(std::vector<std::string> arguments);

// Returns the completions of `word` after `previous`, in a command line that starts with
// `subcommand`: commands, flags or a flag's values. Returns an empty list where a file name is
// expected.
std::vector<std::string> Completions(const std::string& subcommand, const std::string& previous,
                                     const std::string& word);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_COMMAND_LINE_H_
