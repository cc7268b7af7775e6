// The per-user daemon that clients start on demand. Beside its socket lie:
//   SOCKET.lock   held by the daemon for as long as it owns the socket
//   SOCKET.start  held by the one client that is starting or replacing a daemon
//   SOCKET.stamp  the pid of the daemon that a client started, and its program's identity
//   SOCKET.log    the daemon's log, and SOCKET.log.old that of the one before
#ifndef KILN_CLIENT_LOCAL_DAEMON_H_
#define KILN_CLIENT_LOCAL_DAEMON_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "client/unix_socket.h"

namespace kiln {

class LocalDaemon {
 public:
  // See `ClientOptions::daemon_program`.
  static absl::StatusOr<LocalDaemon> Find(const std::filesystem::path& program);

  const std::string& socket() const { return socket_; }

  // Connects to the daemon. First starts one if there is none, or replaces one whose program has
  // been rebuilt. A daemon that was started by hand is never replaced.
  absl::StatusOr<UnixSocket> Connect() const;

 private:
  LocalDaemon(std::string program, std::string socket)
      : program_(std::move(program)), socket_(std::move(socket)) {}

  bool IsOutdated(pid_t pid) const;
  bool IsSocketOwned() const;
  absl::StatusOr<pid_t> Start() const;
  absl::Status StartFailure(int wait_status) const;
  absl::StatusOr<UnixSocket> StartAndConnect() const;

  std::string program_;
  std::string socket_;
};

}  // namespace kiln

#endif  // KILN_CLIENT_LOCAL_DAEMON_H_
