#include "client/attachments.h"

#include <re2/re2.h>
#include <sys/stat.h>

#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "client/diagnostic.h"
#include "client/named_files.h"
#include "common/files.h"
#include "common/ir_format.h"
#include "common/text.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<v1::File> Identify(const fs::path& path) {
  v1::File file;
  v1::FileIdentity& identity = *file.mutable_identity();
  if (struct stat info{}; stat(path.c_str(), &info) == 0) {
    identity.set_exists(true);
    identity.set_device(info.st_dev);
    identity.set_inode(info.st_ino);
  }
  return file;
}

absl::StatusOr<v1::File> ReadLibrary(const fs::path& path) {
  // A FIFO or a device could block for ever.
  if (struct stat info{}; stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    return absl::InvalidArgumentError("cannot read '" + path.string() + "': it is " +
                                      (S_ISDIR(info.st_mode) ? "a directory" : "not a file"));
  }
  absl::StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return content.status();
  if (!IsAttachable(*content)) {
    return absl::InvalidArgumentError("'" + path.string() +
                                      "' is neither LLVM bitcode nor LLVM IR");
  }
  v1::File file;
  file.set_content(*std::move(content));
  return file;
}

}  // namespace

bool IsAttachable(std::string_view content) {
  content = StripBom(content);
  re2::StringPiece code(content.data(), content.size());
  RE2::Consume(&code, RE2(R"((?:\s|;[^\r\n]*)*)", RE2::Latin1));
  const bool name_without_value =
      RE2::PartialMatch(code, RE2(R"(\A[@$][^=\r\n]*([\r\n]|\z))", RE2::Latin1));
  return code.empty() || (IsLlvmIr({code.data(), code.size()}) && !name_without_value);
}

std::vector<v1::Diagnostic> AttachFiles(
    const google::protobuf::RepeatedPtrField<v1::MissingFile>& wanted, const fs::path& directory,
    v1::CompileRequest& request) {
  const std::string& input = request.input().name();
  NamedFiles named = FindNamedFiles(request.input().content());
  // Operations with no location of their own are located in the input itself.
  if (named.has_openmp) named.sources.emplace(input, NamedFile{input});
  std::set<std::pair<std::string, bool>> sent;
  for (const v1::File& file : request.attachments()) sent.emplace(file.name(), file.has_identity());

  std::vector<v1::Diagnostic> errors;
  for (const v1::MissingFile& missing : wanted) {
    if (!sent.emplace(missing.name(), missing.identity_only()).second) continue;
    const auto& allowed = missing.identity_only() ? named.sources : named.libraries;
    const auto entry = allowed.find(missing.name());
    if (entry == allowed.end()) {
      errors.push_back(ClientDiagnostic(v1::ERROR, "read",
                                        "the server asked for '" + missing.name() +
                                            "', which the input does not name; it was not sent"));
      continue;
    }
    const fs::path path = directory / entry->second.path;
    absl::StatusOr<v1::File> file = missing.identity_only() ? Identify(path) : ReadLibrary(path);
    if (file.ok()) {
      file->set_name(missing.name());
      *request.add_attachments() = *std::move(file);
      continue;
    }
    v1::Diagnostic& error =
        errors.emplace_back(ClientDiagnostic(v1::ERROR, "read", file.status().message()));
    error.set_file(input);
    error.set_line(entry->second.line);
    error.set_column(entry->second.column);
  }
  return errors;
}

}  // namespace kiln
