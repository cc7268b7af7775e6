// Reads the files that a user names on a command line into a request.
#ifndef KILN_CLIENT_REQUEST_FILES_H_
#define KILN_CLIENT_REQUEST_FILES_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln {

// Adds a library to link. A relative `name` starts from `directory`, if that is not empty.
absl::Status AddLibraryFile(const std::string& name, const std::filesystem::path& directory,
                            v1::CompileRequest& request);

// Appends a policy file's hooks to those in the request. Fails as `ReadPolicyFile` does.
absl::Status AddPolicyFile(const std::filesystem::path& path, v1::CompileRequest& request);

}  // namespace kiln

#endif  // KILN_CLIENT_REQUEST_FILES_H_
