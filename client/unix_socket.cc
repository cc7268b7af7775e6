#include "client/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <system_error>

namespace kiln {

absl::StatusOr<UnixSocket> ConnectUnix(const std::string& path) {
  Descriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  // connect() waits while the server's backlog is full; this bounds the wait.
  const timeval timeout{.tv_sec = 30};
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) != 0 ||
      connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return absl::UnavailableError(std::generic_category().message(errno));
  }
  return UnixSocket{std::move(fd), peer.pid};
}

}  // namespace kiln
