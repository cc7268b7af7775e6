#include "client/request_files.h"

#include <utility>

#include "common/files.h"
#include "common/policy.h"
#include "common/text.h"

namespace kiln {

absl::Status AddLibraryFile(const std::string& name, const std::filesystem::path& directory,
                            v1::CompileRequest& request) {
  absl::StatusOr<std::string> content = ReadFile(directory / name);
  if (!content.ok()) return content.status();
  v1::File& library = *request.add_libraries();
  library.set_name(ToValidUtf8(name));
  library.set_content(*std::move(content));
  return absl::OkStatus();
}

absl::Status AddPolicyFile(const std::filesystem::path& path, v1::CompileRequest& request) {
  const absl::StatusOr<v1::Policy> policy = ReadPolicyFile(path);
  if (policy.ok()) request.mutable_policy()->MergeFrom(*policy);
  return policy.status();
}

}  // namespace kiln
