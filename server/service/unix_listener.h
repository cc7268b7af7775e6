#ifndef KILN_SERVER_SERVICE_UNIX_LISTENER_H_
#define KILN_SERVER_SERVICE_UNIX_LISTENER_H_

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "common/descriptor.h"
#include "server/base/mutex.h"

namespace kiln {

// A Unix socket that only its user can reach, owned through an flock on PATH.lock. gRPC's
// own listener cannot say who is calling, replaces a live socket, and at exit removes
// whatever has the name by then.
class UnixListener {
 public:
  // Takes over the descriptor, which does not block.
  using Handler = std::function<void(int connection, pid_t peer)>;

  // Replaces a stale socket and refuses a live one. Connections fail until `Listen`.
  static absl::StatusOr<std::unique_ptr<UnixListener>> Claim(const std::string& path);
  ~UnixListener() { Release(); }

  // Calls `handler` on a thread of the listener's own. Does nothing after `Release`.
  absl::Status Listen(Handler handler);

  // Gives up the socket and the lock. Open connections live on. Thread-safe.
  void Release();

 private:
  explicit UnixListener(std::string path) : path_(std::move(path)) {}
  void Accept(const Handler& handler);

  const std::string path_;
  Descriptor lock_;
  Descriptor socket_;
  // Of the socket's file, or 0 if none was made.
  ino_t inode_ = 0;
  std::atomic<bool> stopping_ = false;
  // Held through `Listen` and `Release`.
  Mutex mutex_;
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_UNIX_LISTENER_H_
