#include "client/suspension.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>

#include "common/files.h"

namespace kiln {

bool IsSuspended(pid_t pid) {
  const std::string stat = ReadFile("/proc/" + std::to_string(pid) + "/stat").value_or("");
  // The state follows the program's name, which is in parentheses but can contain any character, so
  // search from the end.
  const size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos) return false;
  const std::string state = stat.substr(name_end, 3);
  return state == ") T" || state == ") t";
}

std::jthread DisconnectWhenSuspended(const UnixSocket& socket) {
  // Use a copy of the descriptor, because gRPC owns the original and may close it at any time.
  Descriptor copy(fcntl(socket.fd.get(), F_DUPFD_CLOEXEC, 0));
  return std::jthread([copy = std::move(copy), pid = socket.peer](const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kInterval{500};
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    for (int times_in_a_row = 0; times_in_a_row < 2;) {
      if (timer.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) return;
      times_in_a_row = IsSuspended(pid) ? times_in_a_row + 1 : 0;
    }
    shutdown(copy.get(), SHUT_RDWR);
  });
}

}  // namespace kiln
