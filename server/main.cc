// The entry point of kilnd. The daemon starts this same program again for each of its workers.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <string_view>

#include "common/version.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/flags.h"
#include "server/pool/channel.h"
#include "server/pool/worker_main.h"
#include "server/service/server.h"

namespace kiln {
namespace {

// Wakes the main thread when a client has asked the daemon to stop.
constexpr int kWakeSignal = SIGUSR1;

// Blocks the signals that `Serve` handles. Every thread inherits the mask, so only `Serve` receives
// them.
sigset_t TakeOverSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  // A write to the cache or the log that exceeds the file size limit should fail, not kill the
  // daemon.
  std::signal(SIGXFSZ, SIG_IGN);
  // SIGIO is sent if a writer opens the policy file while a reload holds a lease on it.
  std::signal(SIGIO, SIG_IGN);
  // If SIGCHLD were inherited as ignored, the exit status of workers would be discarded.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, kWakeSignal}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Each client takes a descriptor, and the usual soft limit is 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns when the server has drained, or at a second SIGINT.
void Serve(Server& server, const sigset_t& signals) {
  constexpr std::chrono::nanoseconds kTick = std::chrono::milliseconds(250);
  bool interrupted = false;
  while (true) {
    const bool draining = server.draining();
    if (draining && server.AwaitDrained(kTick)) return;
    const timespec wait{.tv_nsec = draining ? 0 : kTick.count()};
    const int signal = sigtimedwait(&signals, nullptr, &wait);
    if (signal == SIGINT && std::exchange(interrupted, true)) return;
    if (signal == SIGTERM || signal == SIGINT) server.Drain();
    if (signal == SIGHUP) server.Reload();
    server.Tick();
  }
}

// Getting the versions starts a compiler, so this also checks the installation.
absl::Status PrintVersions(const EngineOptions& options) {
  std::cout << "kilnd " << kVersion << '\n';
  const auto engine = Engine::Start({.no_cache = true, .library_dir = options.library_dir});
  if (!engine.ok()) return engine.status();
  const v1::Toolchain& toolchain = (*engine)->toolchain();
  std::cout << "LLVM " << toolchain.llvm_version() << '\n';
  for (const v1::Vendor& vendor : toolchain.vendors()) {
    std::cout << vendor.name() << ": " << vendor.tools();
    if (!vendor.missing().empty()) std::cout << " (" << vendor.missing() << ')';
    std::cout << '\n';
  }
  std::cout << "fingerprint " << toolchain.fingerprint() << '\n';
  return absl::OkStatus();
}

absl::Status Run(const Flags& flags) {
  if (flags.version) return PrintVersions(flags.server.engine);
  if (absl::Status opened = OpenLog(flags.log); !opened.ok()) return opened;
  const sigset_t signals = TakeOverSignals();
  RaiseDescriptorLimit();
  auto server = Server::Start(flags.server, [] { kill(getpid(), kWakeSignal); });
  if (!server.ok()) return server.status();
  Serve(**server, signals);
  server->reset();
  Log(Level::kInfo, "stopped");
  return absl::OkStatus();
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  kiln::KeepFreedMemory();
  if (argc == 2 && argv[1] == std::string_view(kiln::kWorkerFlag)) return kiln::WorkerMain();
  const std::variant<kiln::Flags, int> flags = kiln::ParseFlags(argc, argv);
  if (const int* status = std::get_if<int>(&flags)) return *status;
  const absl::Status status = kiln::Run(std::get<kiln::Flags>(flags));
  if (status.ok()) return 0;
  std::cerr << "kilnd: " << status.message() << '\n';
  return 1;
}
