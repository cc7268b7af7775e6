// Reading and validating policies. The rules themselves run in the compiler.
#ifndef KILN_COMMON_POLICY_H_
#define KILN_COMMON_POLICY_H_

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kiln/v1/policy.pb.h"

namespace kiln {

// Parses protobuf text or JSON, and validates it. Errors start with `name`.
absl::StatusOr<v1::Policy> ParsePolicy(std::string_view text, std::string_view name);

absl::StatusOr<v1::Policy> ReadPolicyFile(const std::filesystem::path& path);

// Refuses hooks without a stage or a rule, rules at a stage where they cannot run,
// bad patterns and unknown fields. Pass pipelines need LLVM and are not checked.
absl::Status ValidatePolicy(const v1::Policy& policy);

}  // namespace kiln

#endif  // KILN_COMMON_POLICY_H_
