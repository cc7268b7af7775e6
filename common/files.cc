#include "common/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/descriptor.h"

namespace kiln {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  if (file && ReadAll(file.get(), std::string::npos, content)) return content;
  const int error = errno;
  return absl::ErrnoToStatus(error, "cannot read '" + path.string() + "'");
}

// This reads the descriptor directly, because /dev/stdin cannot be opened if it is a socket.
absl::StatusOr<std::string> ReadStandardInput() {
  std::string content;
  if (ReadAll(STDIN_FILENO, content.max_size(), content)) return content;
  return absl::ErrnoToStatus(errno, "cannot read standard input");
}

}  // namespace kiln
