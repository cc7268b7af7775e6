#include "common/paths.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Returns whether `socket` can be created under `directory`, the value of an environment variable.
// Such a value is not always usable: `su` keeps another user's, and a build sandbox's can be too
// long for a socket address.
bool CanHold(const char* directory, const fs::path& socket) {
  return directory != nullptr && directory[0] == '/' &&
         (directory / socket).native().size() < sizeof(sockaddr_un::sun_path) &&
         access(directory, W_OK | X_OK) == 0;
}

bool IsOurs(const char* path) {
  struct stat info{};
  return stat(path, &info) == 0 && info.st_uid == geteuid();
}

fs::path ChooseSocket(const std::string& name) {
  const char* runtime = std::getenv("XDG_RUNTIME_DIR");
  fs::path socket = fs::path("kiln") / name;
  if (CanHold(runtime, socket) && IsOurs(runtime)) return runtime / socket;
  const char* temporary = std::getenv("TMPDIR");
  socket = fs::path(absl::StrCat("kiln-", geteuid())) / name;
  return (CanHold(temporary, socket) ? temporary : "/tmp") / socket;
}

}  // namespace

fs::path ExecutablePath() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored);
}

absl::StatusOr<fs::path> DefaultSocketPath(const fs::path& bin_dir) {
  const std::string& installation = bin_dir.native();
  const uint32_t digest = XXH32(installation.data(), installation.size(), /*seed=*/0);
  fs::path socket = ChooseSocket(absl::StrCat(absl::Hex(digest, absl::kZeroPad8), ".sock"));
  const std::string directory = socket.parent_path();
  struct stat info{};
  if ((mkdir(directory.c_str(), 0700) != 0 && errno != EEXIST) ||
      lstat(directory.c_str(), &info) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create '" + directory + "'");
  }
  if (!S_ISDIR(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 077) != 0) {
    return absl::PermissionDeniedError(
        "'" + directory +
        "' is not a directory private to this user; remove it, or set XDG_RUNTIME_DIR to one");
  }
  return socket;
}

}  // namespace kiln
