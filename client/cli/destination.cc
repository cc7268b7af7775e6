#include "client/cli/destination.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/diagnostic.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/match.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kDiscard[] = "/dev/null";

// Returns a dot followed by `part` with its unsafe characters replaced, or "" if `part` is empty.
std::string AsNameSuffix(std::string part) {
  const auto unsafe = [](char c) {
    return absl::ascii_isascii(c) && !absl::ascii_isalnum(c) && c != '.' && c != '-' && c != '+';
  };
  std::ranges::replace_if(part, unsafe, '_');
  return part.empty() ? part : "." + part;
}

// Truncates a name to `limit` bytes. A truncated name ends with a hash of the full name, so that
// different names stay different.
std::string Shortened(const std::string& name, size_t limit) {
  if (name.size() <= limit) return name;
  size_t kept = limit - 9;
  while (kept > 0 && (name[kept] & 0xC0) == 0x80) --kept;
  return absl::StrCat(name.substr(0, kept), "-",
                      absl::Hex(XXH32(name.data(), name.size(), 0), absl::kZeroPad8));
}

absl::Status NeedsDirectory(const std::string& output, const std::string& reason,
                            const char* other_way = "") {
  return absl::InvalidArgumentError("-o " + output + " takes one output, but " + reason +
                                    "; use -o DIR/" + other_way);
}

absl::Status WouldOverwrite(const std::string& path) {
  return absl::InvalidArgumentError("'" + path + "' is an input; write to another file");
}

// Warns if the file's extension suggests a different kind of GPU code than the object contains.
void WarnOfMisleadingName(const std::string& path, Compilation& compilation) {
  const std::string named = absl::AsciiStrToLower(fs::path(path).extension().string());
  if (!std::set<std::string>{".cubin", ".fatbin", ".ptx", ".hsaco", ".hipfb", ".spv"}.contains(
          named))
    return;
  const v1::Output& object = compilation.objects.front();
  if (named == "." + object.extension()) return;
  compilation.diagnostics.push_back(
      ClientDiagnostic(v1::WARNING, "write",
                       absl::StrCat("'", path, "' is named as a ", named, " file, but the output",
                                    object.target().empty() ? "" : " for ", object.target(),
                                    " is a .", object.extension(), " file")));
}

}  // namespace

std::string StemOf(const std::string& input) {
  return input == kStandardStream ? "stdin" : fs::path(input).stem().string();
}

std::string OutputName(const std::string& stem, const v1::Output& output, int number) {
  std::string tail = Shortened(AsNameSuffix(output.target()), 64);
  if (output.dump_stage() != v1::STAGE_UNSPECIFIED) {
    tail += AsNameSuffix(absl::AsciiStrToLower(v1::Stage_Name(output.dump_stage())));
  }
  if (number > 1) absl::StrAppend(&tail, "-", number);
  tail += Shortened(AsNameSuffix(output.extension()), 16);
  return Shortened(stem + AsNameSuffix(output.module()), NAME_MAX - tail.size()) + tail;
}

Destination::Destination(const Invocation& invocation, const Session& session)
    : invocation_(invocation), session_(session) {
  const std::string& output = invocation.output;
  std::error_code ignored;
  const fs::file_status status = fs::status(session.directory / output, ignored);
  is_single_file_ = output == kStandardStream ||
                    (!output.empty() && !output.ends_with('/') && !fs::is_directory(status));
  if (!is_single_file_) {
    directory_ = output;
  } else if (!output.starts_with("/dev/")) {
    directory_ = fs::path(output).parent_path();
  }
  claimed_ = {output, invocation.depfile};
  for (const auto* files : {&invocation.inputs, &invocation.libraries, &invocation.policies}) {
    for (const std::string& file : *files) Protect(file);
  }
}

absl::Status Destination::Check() {
  const std::string& output = invocation_.output;
  if (IsProtected(invocation_.depfile)) return WouldOverwrite(invocation_.depfile);
  if (!is_single_file_ || output == kDiscard) return absl::OkStatus();
  if (invocation_.inputs.size() > 1) return NeedsDirectory(output, "there are several inputs");
  if (output == invocation_.depfile) {
    return absl::InvalidArgumentError("-o and --depfile name the same file");
  }
  return IsProtected(output) ? WouldOverwrite(output) : absl::OkStatus();
}

bool Destination::NeedsBundle() const {
  const v1::CompileRequest& request = invocation_.request;
  if (!is_single_file_ || invocation_.output == kDiscard ||
      request.options().emit() != v1::EMIT_FATBIN)
    return false;
  // Without --target, the input names the chips, so there may be several.
  return request.targets().empty() ? absl::EndsWithIgnoreCase(invocation_.output, ".fatbin")
                                   : request.targets_size() > 1;
}

void Destination::Write(Job& job) {
  const Compilation& compilation = job.compilation;
  for (const std::string& file : compilation.attached_files) Protect(file);
  const auto write = [&](const std::vector<v1::Output>& outputs,
                         const std::vector<std::string>& paths) {
    std::vector<FileToWrite> files;
    std::vector<WrittenFile> written;
    for (size_t i = 0; i < outputs.size(); ++i) {
      files.push_back({paths[i], job.weights.Restore(outputs[i].data())});
      written.push_back({paths[i], SizeOf(files.back().data)});
    }
    const absl::Status status = WriteOutputs(std::move(files));
    if (status.ok()) return written;
    job.Fail(kFailed, ClientDiagnostic(v1::ERROR, "write", status.message()));
    return std::vector<WrittenFile>();
  };
  job.dump_files = write(compilation.dumps, ClaimNames(compilation.dumps, job));
  if (job.status != kDone) return;
  if (!is_single_file_) {
    job.object_files = write(compilation.objects, ClaimNames(compilation.objects, job));
  } else if (const absl::Status status = CheckSingleObject(compilation.objects); status.ok()) {
    WarnOfMisleadingName(invocation_.output, job.compilation);
    job.object_files =
        write(compilation.objects, std::vector(compilation.objects.size(), invocation_.output));
  } else {
    job.Fail(kUsage, ClientDiagnostic(v1::ERROR, "write", status.message()));
  }
}

void Destination::Protect(const std::string& input) {
  struct stat info{};
  const int error = input == kStandardStream ? fstat(STDIN_FILENO, &info)
                                             : stat((session_.directory / input).c_str(), &info);
  if (error != 0 || !S_ISREG(info.st_mode)) return;
  const std::lock_guard lock(mutex_);
  inputs_.emplace(info.st_dev, info.st_ino);
}

bool Destination::IsProtected(const std::string& path) {
  struct stat info{};
  if (path.empty() || path == kStandardStream ||
      stat((session_.directory / path).c_str(), &info) != 0) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  return inputs_.contains({info.st_dev, info.st_ino});
}

std::vector<std::string> Destination::ClaimNames(const std::vector<v1::Output>& outputs, Job& job) {
  const std::string stem = StemOf(job.input);
  const auto claim = [&](const std::string& path) {
    if (IsProtected(path)) return false;
    const std::lock_guard lock(mutex_);
    return claimed_.insert(path).second;
  };
  std::vector<std::string> paths;
  for (const v1::Output& output : outputs) {
    const std::string wanted = directory_ / OutputName(stem, output, 1);
    std::string path = wanted;
    for (int number = 2; !claim(path); ++number) {
      path = directory_ / OutputName(stem, output, number);
    }
    if (path != wanted) {
      job.compilation.diagnostics.push_back(ClientDiagnostic(
          v1::WARNING, "write",
          "'" + wanted + "' is an input or another output, so this one is '" + path + "'"));
    }
    paths.push_back(std::move(path));
  }
  return paths;
}

absl::Status Destination::CheckSingleObject(const std::vector<v1::Output>& objects) {
  const std::string& output = invocation_.output;
  if (objects.size() != 1 && output != kDiscard) {
    const bool is_one_module =
        !objects.empty() && std::ranges::count(objects, objects[0].module(), &v1::Output::module) ==
                                std::ssize(objects);
    const bool can_bundle =
        is_one_module && invocation_.request.options().emit() <= v1::EMIT_FATBIN;
    return NeedsDirectory(
        output, absl::StrCat("the input's modules and targets make ", objects.size(), " objects"),
        can_bundle ? ", or --emit bundle for one vendor's chips" : "");
  }
  return IsProtected(output) ? WouldOverwrite(output) : absl::OkStatus();
}

absl::Status Destination::WriteOutputs(std::vector<FileToWrite> files) {
  if (files.empty()) return absl::OkStatus();
  if (files.front().path == kStandardStream) {
    absl::Status status = CheckNotBinaryOnTerminal(STDOUT_FILENO, files.front().data);
    if (!status.ok()) return status;
    const bool terminal = isatty(STDOUT_FILENO) != 0;
    WriteContent(files.front().data, [&](std::string_view block) {
      session_.console.Out(terminal ? std::string_view(Printable(block)) : block);
      return true;
    });
    return absl::OkStatus();
  }
  if (std::error_code error; !directory_.empty()) {
    fs::create_directories(session_.directory / directory_, error);
    if (error) {
      return absl::ErrnoToStatus(error.value(), "cannot create '" + directory_.string() + "'");
    }
  }
  for (FileToWrite& file : files) file.path = session_.directory / file.path;
  return WriteFiles(files);
}

}  // namespace kiln::cli
