#include "server/pool/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/spawn.h"

namespace kiln {
namespace {

constexpr size_t kMaxOutputBytes = 2048;

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Spawn() {
  const auto failure = [](const char* call) { return absl::ErrnoToStatus(errno, call); };
  std::unique_ptr<WorkerProcess> worker(new WorkerProcess);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return failure("socketpair");
  }
  worker->socket_ = Descriptor(ends[0]);
  const Descriptor socket(ends[1]);
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return failure("pipe");
  worker->output_pipe_ = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  const Descriptor output(ends[1]);

  // The page's size is sealed. Otherwise a worker could truncate it and crash the daemon with
  // SIGBUS.
  const Descriptor page(memfd_create("kiln-page", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (ftruncate(page.get(), sizeof(SharedPage)) != 0 ||
      fcntl(page.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return failure("memfd");
  }
  void* mapped =
      mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, page.get(), 0);
  if (mapped == MAP_FAILED) return failure("mmap");
  worker->page_ = static_cast<SharedPage*>(mapped);

  const Descriptor null(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!null) return failure("/dev/null");
  static_assert(kWorkerSocket == 3 && kWorkerPage == 4);
  const absl::StatusOr<pid_t> pid = kiln::Spawn(
      {"kilnd", kWorkerFlag},
      {.descriptors = {null.get(), output.get(), output.get(), socket.get(), page.get()},
       .directory = "/",
       // This path names the running program even after its file has been replaced.
       .program = "/proc/self/exe",
       .own_session = false,
       .empty_environment = true,
       // These signals may be sent to the whole process group or service. Workers must survive
       // them, so that the daemon can drain.
       .blocked_signals = {SIGINT, SIGTERM, SIGHUP}});
  if (!pid.ok()) return pid.status();
  worker->pid_ = *pid;
  const std::string statm = absl::StrCat("/proc/", *pid, "/statm");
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
  // The default capacity of a pipe.
  std::string block(size_t{64} << 10, '\0');
  const ssize_t got = read(output_pipe_.get(), block.data(), block.size());
  if (got == 0) output_pipe_ = Descriptor();
  if (got <= 0) return;
  output_.append(block, 0, got);
  if (output_.size() > kMaxOutputBytes) output_.erase(0, output_.size() - kMaxOutputBytes);
}

std::string WorkerProcess::TakeOutput() { return std::exchange(output_, {}); }

std::string WorkerProcess::Reap() {
  // If the process is already exiting, SIGKILL does not change its exit status.
  kill(pid_, SIGKILL);
  const int status = WaitForChild(std::exchange(pid_, 0));
  CollectOutput();
  return DescribeExit(status);
}

}  // namespace kiln
