#include "common/descriptor.h"

#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace kiln {
namespace {

bool ShouldTryAgain(int fd, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd ready{.fd = fd, .events = event};
  poll(&ready, 1, -1);
  return true;
}

}  // namespace

bool WriteAll(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t size = write(fd, data.data(), data.size());
    if (size < 0 && !ShouldTryAgain(fd, POLLOUT)) return false;
    if (size > 0) data.remove_prefix(size);
  }
  return true;
}

bool ReadAll(int fd, size_t limit, std::string& content) {
  // Reserve the whole size at once. Growing in steps would copy a large file, and briefly hold it
  // twice.
  if (struct stat info{}; fstat(fd, &info) == 0 && S_ISREG(info.st_mode)) {
    content.reserve(content.size() + std::min<size_t>(info.st_size, limit));
  }
  std::array<char, 1 << 16> block;
  for (ssize_t size; (size = read(fd, block.data(), block.size())) != 0;) {
    if (size < 0 && !ShouldTryAgain(fd, POLLIN)) return false;
    if (size > 0) content.append(block.data(), size);
    if (content.size() > limit) break;
  }
  return true;
}

}  // namespace kiln
