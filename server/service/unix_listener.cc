#include "server/service/unix_listener.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

absl::Status Failure(const std::string& path) {
  return absl::ErrnoToStatus(errno, "cannot listen on unix:" + path);
}

absl::Status InUse(const std::string& path) {
  return absl::AlreadyExistsError(
      "unix:" + path + " is in use by a running server; stop it, or choose another path");
}

}  // namespace

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::Claim(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("cannot listen on unix:", path,
                                                   ": a socket's path must have 1 to ",
                                                   sizeof address.sun_path - 1, " bytes"));
  }
  path.copy(address.sun_path, path.size());

  std::unique_ptr<UnixListener> listener(new UnixListener(path));
  listener->lock_ = Descriptor(
      open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR));
  if (!listener->lock_) return Failure(path);
  if (flock(listener->lock_.get(), LOCK_EX | LOCK_NB) != 0) {
    return errno == EWOULDBLOCK ? InUse(path) : Failure(path);
  }
  struct stat file{};
  if (lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) {
      return absl::AlreadyExistsError(path + " exists and is not a socket; choose another path");
    }
    // Even with the lock held, the socket may be in use: by another program, or by a daemon whose
    // lock file was deleted.
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(probe.get(), generic, sizeof address) == 0 || errno != ECONNREFUSED) {
      return InUse(path);
    }
    unlink(path.c_str());
  }
  listener->socket_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(listener->socket_.get(), generic, sizeof address) != 0 ||
      chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0 || lstat(path.c_str(), &file) != 0) {
    return Failure(path);
  }
  listener->inode_ = file.st_ino;
  return listener;
}

absl::Status UnixListener::Listen(Handler handler) {
  Lock lock(mutex_);
  if (stopping_) return absl::OkStatus();
  if (listen(socket_.get(), SOMAXCONN) != 0) return Failure(path_);
  thread_ = std::thread([this, handler = std::move(handler)] { Accept(handler); });
  return absl::OkStatus();
}

void UnixListener::Accept(const Handler& handler) {
  while (true) {
    const int connection = accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0) {
      ucred peer{};
      socklen_t size = sizeof peer;
      getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
      handler(connection, peer.pid);
    } else if (stopping_) {
      return;
    } else {
      // The process is out of descriptors or memory. Clients wait in the backlog until the next
      // attempt.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

void UnixListener::Release() {
  Lock lock(mutex_);
  if (stopping_.exchange(true)) return;
  struct stat file{};
  if (lstat(path_.c_str(), &file) == 0 && file.st_ino == inode_) unlink(path_.c_str());
  shutdown(socket_.get(), SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  socket_ = Descriptor();
  // Unlock explicitly. Closing is not enough, because a worker that is being spawned can briefly
  // hold a copy of the descriptor.
  flock(lock_.get(), LOCK_UN);
  lock_ = Descriptor();
}

}  // namespace kiln
