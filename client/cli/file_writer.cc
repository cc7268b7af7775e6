#include "client/cli/file_writer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/descriptor.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;

absl::Status WriteError(const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot write '" + path.string() + "'");
}

// Follows symbolic links, and returns the path to rename the new file to. Returns nullopt if `path`
// must instead be opened and written in place.
std::optional<fs::path> ReplaceableName(fs::path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code ignored;
    const fs::file_status status = fs::symlink_status(path, ignored);
    if (status.type() == fs::file_type::not_found || fs::is_regular_file(status)) return path;
    // A link in /proc, such as the one behind /dev/stdout, refers to an open file and not to a
    // path, so it must not be followed.
    struct statfs system{};
    if (!fs::is_symlink(status) ||
        (statfs(path.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)) {
      break;
    }
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return std::nullopt;
}

// Creates a temporary file in the directory of `name`. Sets `temporary` to its path only on
// success.
Descriptor CreateBeside(const fs::path& name, fs::path& temporary) {
  static std::atomic<unsigned> counter = 0;
  while (true) {
    fs::path path = name.parent_path() / absl::StrCat(".kiln-", getpid(), "-", counter++, ".tmp");
    Descriptor fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd) temporary = std::move(path);
    if (fd || errno != EEXIST) return fd;
  }
}

absl::Status WriteAndClose(Descriptor fd, const FileToWrite& file) {
  const auto write = [&](std::string_view part) { return WriteAll(fd.get(), part); };
  if (!fd || !WriteContent(file.data, write) || close(fd.release()) != 0) {
    return WriteError(file.path);
  }
  return absl::OkStatus();
}

absl::Status WriteInPlace(const FileToWrite& file) {
  Descriptor fd(open(file.path.c_str(), O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC));
  if (!fd) return WriteError(file.path);
  const absl::Status suitable = CheckNotBinaryOnTerminal(fd.get(), file.data);
  return suitable.ok() ? WriteAndClose(std::move(fd), file) : suitable;
}

}  // namespace

absl::Status CheckNotBinaryOnTerminal(int fd, const Content& data) {
  const auto is_text = [](std::string_view part) { return part.find('\0') == part.npos; };
  if (isatty(fd) == 0 || WriteContent(data, is_text)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "binary output is not written to a terminal; redirect it, or name a file with -o");
}

absl::Status WriteFiles(const std::vector<FileToWrite>& files) {
  struct Staged {
    fs::path name;
    fs::path temporary;
  };
  std::vector<Staged> staged;
  const absl::Cleanup remove_leftovers = [&] {
    for (const Staged& file : staged) {
      if (!file.temporary.empty()) unlink(file.temporary.c_str());
    }
  };
  for (const FileToWrite& file : files) {
    absl::Status status;
    if (const std::optional<fs::path> name = ReplaceableName(file.path)) {
      staged.push_back({*name});
      status = WriteAndClose(CreateBeside(*name, staged.back().temporary), file);
    } else {
      status = WriteInPlace(file);
    }
    if (!status.ok()) return status;
  }
  for (Staged& file : staged) {
    if (rename(file.temporary.c_str(), file.name.c_str()) != 0) return WriteError(file.name);
    file.temporary.clear();
  }
  return absl::OkStatus();
}

}  // namespace kiln::cli
