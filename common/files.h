#ifndef KILN_COMMON_FILES_H_
#define KILN_COMMON_FILES_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// Reads a whole file or pipe. An error names the path and the cause.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

absl::StatusOr<std::string> ReadStandardInput();

}  // namespace kiln

#endif  // KILN_COMMON_FILES_H_
