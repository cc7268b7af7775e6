#include "client/local_daemon.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/suspension.h"
#include "common/files.h"
#include "common/paths.h"
#include "common/spawn.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using std::chrono_literals::operator""ms;

constexpr char kIdleSeconds[] = "1800";
constexpr std::chrono::seconds kStartLimit{120};
constexpr size_t kQuotedLogBytes = 2000;

fs::path DefaultProgram() {
  fs::path beside = ExecutablePath().replace_filename("kilnd");
  const char* path = std::getenv("PATH");
  if (access(beside.c_str(), X_OK) == 0 || path == nullptr) return beside;
  for (const absl::string_view directory : absl::StrSplit(path, ':')) {
    const fs::path program = fs::path(std::string(directory)) / "kilnd";
    if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  return beside;
}

// Changes when the file is rebuilt or replaced. Empty if there is no such file.
std::string IdentityOf(const std::string& program) {
  struct stat info{};
  if (stat(program.c_str(), &info) != 0) return "";
  return absl::StrCat(info.st_ino, "-", info.st_size, "-", info.st_mtim.tv_sec, ".",
                      info.st_mtim.tv_nsec);
}

}  // namespace

absl::StatusOr<LocalDaemon> LocalDaemon::Find(const fs::path& program) {
  fs::path path = program.empty() ? DefaultProgram() : program;
  std::error_code error;
  if (fs::path real = fs::canonical(path, error); !error) path = std::move(real);
  const absl::StatusOr<fs::path> socket = DefaultSocketPath(path.parent_path());
  if (!socket.ok()) return socket.status();
  return LocalDaemon(path, *socket);
}

absl::StatusOr<UnixSocket> LocalDaemon::Connect() const {
  absl::StatusOr<UnixSocket> connected = ConnectUnix(socket_);
  if (connected.ok() && !IsOutdated(connected->peer)) return connected;

  const std::string path = socket_ + ".start";
  const Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot lock '" + path + "'");
  }
  return StartAndConnect();
}

// The stamp is stored as a symbolic link, because a link is written and read atomically, in one
// system call.
bool LocalDaemon::IsOutdated(pid_t pid) const {
  std::error_code ignored;
  const std::string stamp = fs::read_symlink(socket_ + ".stamp", ignored);
  const std::string prefix = absl::StrCat(pid, ":");
  const std::string identity = IdentityOf(program_);
  return pid > 0 && stamp.starts_with(prefix) && !identity.empty() && stamp != prefix + identity;
}

bool LocalDaemon::IsSocketOwned() const {
  const Descriptor lock(open((socket_ + ".lock").c_str(), O_RDONLY | O_CLOEXEC));
  return lock && flock(lock.get(), LOCK_SH | LOCK_NB) != 0;
}

absl::StatusOr<pid_t> LocalDaemon::Start() const {
  const std::string log_path = socket_ + ".log";
  const std::string stamp_path = socket_ + ".stamp";
  std::error_code ignored;
  fs::rename(log_path, log_path + ".old", ignored);
  fs::remove(stamp_path, ignored);
  const Descriptor null(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor log(open(log_path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!log) return absl::ErrnoToStatus(errno, "cannot write '" + log_path + "'");

  const std::string identity = IdentityOf(program_);
  absl::StatusOr<pid_t> pid =
      Spawn({program_, "--listen", "unix:" + socket_, "--idle-exit", kIdleSeconds, "--log-file",
             log_path},
            {.descriptors = {null.get(), log.get(), log.get()}, .directory = "/"});
  if (!pid.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        pid.status().message(), "; install kilnd there, or name a server in KILN_SERVER"));
  }
  fs::create_symlink(absl::StrCat(*pid, ":", identity), stamp_path, ignored);
  return pid;
}

absl::Status LocalDaemon::StartFailure(int wait_status) const {
  std::string log = ReadFile(socket_ + ".log").value_or("");
  log.erase(0, log.size() - std::min(log.size(), kQuotedLogBytes));
  absl::StripAsciiWhitespace(&log);
  return absl::FailedPreconditionError(absl::StrCat(
      program_, " ", DescribeExit(wait_status), " while starting", log.empty() ? "" : ":\n", log));
}

absl::StatusOr<UnixSocket> LocalDaemon::StartAndConnect() const {
  const auto deadline = std::chrono::steady_clock::now() + kStartLimit;
  std::future<int> exited;
  pid_t retired = 0;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(2ms)) {
    absl::StatusOr<UnixSocket> connected = ConnectUnix(socket_);
    if (connected.ok()) {
      const pid_t peer = connected->peer;
      // A suspended daemon would not act on the signal. The caller reports it.
      if (exited.valid() || !IsOutdated(peer) || IsSuspended(peer)) return connected;
      // On SIGTERM, the old daemon releases the socket at once, and then finishes its work.
      if (std::exchange(retired, peer) != peer) kill(peer, SIGTERM);
    } else if (exited.valid()) {
      if (exited.wait_for(0ms) == std::future_status::ready) return StartFailure(exited.get());
    } else if (!IsSocketOwned()) {
      const absl::StatusOr<pid_t> pid = Start();
      if (!pid.ok()) return pid.status();
      // The thread reaps the daemon whenever it exits, so that a long-lived client is not left with
      // a zombie.
      std::packaged_task<int(pid_t)> reap(WaitForChild);
      exited = reap.get_future();
      std::thread(std::move(reap), *pid).detach();
    }
  }
  return absl::FailedPreconditionError(absl::StrCat(
      program_, " did not start within ", kStartLimit.count(), " seconds; see ", socket_, ".log"));
}

}  // namespace kiln
