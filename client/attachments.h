#ifndef KILN_CLIENT_ATTACHMENTS_H_
#define KILN_CLIENT_ATTACHMENTS_H_

#include <filesystem>
#include <string_view>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln {

// Adds the files that a server asks for to `request`, and returns an error for each that it cannot
// or will not send. A file is sent only if the request's input names it and it holds LLVM IR, so
// that neither a malicious server nor an untrusted module can read other files.
std::vector<v1::Diagnostic> AttachFiles(
    const google::protobuf::RepeatedPtrField<v1::MissingFile>& wanted,
    const std::filesystem::path& directory, v1::CompileRequest& request);

// Returns whether a file with this content may be attached. This is stricter than `IsLlvmIr`, which
// only has to rule out MLIR, and so accepts any file that starts with ';', '@' or '$'.
bool IsAttachable(std::string_view content);

}  // namespace kiln

#endif  // KILN_CLIENT_ATTACHMENTS_H_
