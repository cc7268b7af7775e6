// Debian's LLVM calls arc4random, which glibc has had only since 2.36. Defining it in the program
// lets kilnd start on glibc 2.34, as RHEL 9 has, and on Ubuntu 22.04's 2.35.
#include <sys/random.h>

#include <cerrno>
#include <cstdint>

// It is hidden, so that shared libraries go on using glibc's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] uint32_t arc4random() {
  uint32_t value = 0;
  while (getrandom(&value, sizeof value, 0) < 0 && errno == EINTR) {
  }
  return value;
}
