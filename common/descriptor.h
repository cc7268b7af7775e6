#ifndef KILN_COMMON_DESCRIPTOR_H_
#define KILN_COMMON_DESCRIPTOR_H_

#include <unistd.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace kiln {

// Owns a file descriptor, and closes it when destroyed. A negative number means that there is none.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// These two wait even if `fd` is non-blocking, and on failure return false with errno set.
bool WriteAll(int fd, std::string_view data);
// Reads to the end, or until `content` is longer than `limit`.
bool ReadAll(int fd, size_t limit, std::string& content);

}  // namespace kiln

#endif  // KILN_COMMON_DESCRIPTOR_H_
