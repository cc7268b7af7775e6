#include "server/pool/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr size_t kMaxOutputBytes = 2048;

// Moves a descriptor clear of the numbers that the worker's are copied to.
Descriptor Raised(int fd) {
  const Descriptor low(fd);
  return Descriptor(fcntl(low.get(), F_DUPFD_CLOEXEC, kWorkerPage + 1));
}

// Gives an errno value.
int SpawnSelf(pid_t& pid, int socket, int page, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, socket, kWorkerSocket);
  posix_spawn_file_actions_adddup2(&files, page, kWorkerPage);
  posix_spawn_file_actions_addclosefrom_np(&files, kWorkerPage + 1);
  posix_spawn_file_actions_addchdir_np(&files, "/");

  // Signals for the whole group or service are the daemon's to act on: it drains.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::string name = "kilnd";
  std::string flag = kWorkerFlag;
  const std::array<char*, 3> arguments = {name.data(), flag.data(), nullptr};
  const std::array<char*, 1> environment = {nullptr};
  // This path names the running program even after its file has been replaced.
  const int error = posix_spawn(&pid, "/proc/self/exe", &files, &attributes, arguments.data(),
                                environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Spawn() {
  const auto failure = [](const char* call) { return absl::ErrnoToStatus(errno, call); };
  std::unique_ptr<WorkerProcess> worker(new WorkerProcess);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return failure("socketpair");
  }
  worker->socket_ = Descriptor(ends[0]);
  const Descriptor socket = Raised(ends[1]);
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("pipe");
  worker->output_pipe_ = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  const Descriptor output = Raised(ends[1]);

  // Sealed, or a worker could shrink the page and fault the daemon.
  const Descriptor page = Raised(memfd_create("kiln-page", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (ftruncate(page.get(), sizeof(SharedPage)) != 0 ||
      fcntl(page.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return failure("memfd");
  }
  void* mapped =
      mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, page.get(), 0);
  if (mapped == MAP_FAILED) return failure("mmap");
  worker->page_ = static_cast<SharedPage*>(mapped);

  pid_t pid = 0;
  errno = SpawnSelf(pid, socket.get(), page.get(), output.get());
  if (errno != 0) return failure("posix_spawn");
  worker->pid_ = pid;
  const std::string statm = absl::StrCat("/proc/", pid, "/statm");
  worker->statm_ = Descriptor(open(statm.c_str(), O_RDONLY | O_CLOEXEC));
  if (!worker->statm_) return failure(statm.c_str());
  return worker;
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0) Reap();
  if (page_ != nullptr) munmap(page_, sizeof(SharedPage));
}

WorkerProcess::Memory WorkerProcess::MeasureMemory() const {
  std::array<char, 128> text{};
  if (pread(statm_.get(), text.data(), text.size() - 1, 0) <= 0) return {};
  uint64_t size = 0;
  uint64_t resident = 0;
  uint64_t shared = 0;
  std::istringstream(text.data()) >> size >> resident >> shared;
  const uint64_t page_bytes = getpagesize();
  return {resident * page_bytes, (resident - shared) * page_bytes};
}

bool WorkerProcess::Poll(short events, std::chrono::milliseconds timeout) {
  std::array<pollfd, 2> watched = {{{socket(), events, 0}, {output_pipe_.get(), POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
  if (watched[1].revents != 0) CollectOutput();
  return watched[0].revents != 0;
}

void WorkerProcess::CollectOutput() {
  // As much as a pipe holds.
  std::string block(size_t{64} << 10, '\0');
  const ssize_t got = read(output_pipe_.get(), block.data(), block.size());
  if (got == 0) output_pipe_ = Descriptor();
  if (got <= 0) return;
  output_.append(block, 0, got);
  if (output_.size() > kMaxOutputBytes) output_.erase(0, output_.size() - kMaxOutputBytes);
}

std::string WorkerProcess::TakeOutput() { return std::exchange(output_, {}); }

std::string WorkerProcess::Reap() {
  // A process that is exiting already keeps its own status.
  kill(pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  CollectOutput();
  if (!WIFSIGNALED(status)) return absl::StrCat("exit status ", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  if (sigabbrev_np(signal) == nullptr) return absl::StrCat("signal ", signal);
  return absl::StrCat("signal SIG", sigabbrev_np(signal), " (", sigdescr_np(signal), ")");
}

}  // namespace kiln
