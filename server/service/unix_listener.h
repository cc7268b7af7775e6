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

// A Unix socket that only its owner can connect to. An flock on PATH.lock ensures that only one
// daemon uses the path.
//
// gRPC's own listener is not used because it cannot identify the calling process, replaces the
// socket of a running server, and at exit deletes whatever file has that path by then.
class UnixListener {
 public:
  // The handler takes ownership of `connection`, a non-blocking descriptor.
  using Handler = std::function<void(int connection, pid_t peer)>;

  // Takes the lock and binds the socket. Replaces a stale socket file, but fails if a server is
  // using it. Connections are refused until `Listen` is called.
  static absl::StatusOr<std::unique_ptr<UnixListener>> Claim(const std::string& path);
  ~UnixListener() { Release(); }

  // Calls `handler` for each connection, on a dedicated thread. Does nothing after `Release`.
  absl::Status Listen(Handler handler);

  // Removes the socket and releases the lock. Open connections are not affected. Thread-safe.
  void Release();

 private:
  explicit UnixListener(std::string path) : path_(std::move(path)) {}
  void Accept(const Handler& handler);

  const std::string path_;
  Descriptor lock_;
  Descriptor socket_;
  // The inode of the socket file, or 0 if none was created.
  ino_t inode_ = 0;
  std::atomic<bool> stopping_ = false;
  // Held through `Listen` and `Release`.
  Mutex mutex_;
  std::thread thread_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_UNIX_LISTENER_H_
