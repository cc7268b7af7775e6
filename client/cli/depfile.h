#ifndef KILN_CLIENT_CLI_DEPFILE_H_
#define KILN_CLIENT_CLI_DEPFILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln::cli {

// Formats a dependency rule in the syntax that Make, Ninja and CMake read.
absl::StatusOr<std::string> FormatDepfile(const std::vector<std::string>& targets,
                                          const std::vector<std::string>& prerequisites);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DEPFILE_H_
