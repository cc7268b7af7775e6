#include "server/pool/worker_main.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include "server/base/memory.h"
#include "server/compiler/compiler.h"
#include "server/pool/channel.h"
#include "server/pool/sandbox.h"
#include "server/pool/thread.h"

namespace kiln {
namespace {

// A worker that has lost its daemon has nothing to save and nobody to tell.
void Require(bool condition) {
  if (!condition) std::_Exit(1);
}

Frame Next(Channel& channel) {
  std::optional<Frame> frame = channel.Receive();
  Require(frame.has_value());
  return std::move(*frame);
}

template <typename Message>
Message Expect(Channel& channel, FrameKind kind) {
  Frame frame = Next(channel);
  for (; frame.kind == FrameKind::kTrim; frame = Next(channel)) TrimMemory();
  Message message;
  Require(frame.kind == kind && message.ParseFromString(frame.payload));
  return message;
}

class RemoteHost final : public Host {
 public:
  RemoteHost(Channel& channel, SharedPage& page) : channel_(channel), page_(page) {}

  void Enter(Step step) override { page_.step = step; }
  bool Cancelled() override { return page_.cancelled; }

  bool ClaimOnlyUnit(const task::Unit& unit) override {
    Require(channel_.Send(FrameKind::kClaim, {unit.SerializeAsString()}));
    return page_.claims_any_unit || Next(channel_).kind == FrameKind::kGranted;
  }

  v1::HookReply CallClient(v1::HookCall call) override {
    Require(channel_.Send(FrameKind::kHookCall, {call.SerializeAsString()}));
    return Expect<v1::HookReply>(channel_, FrameKind::kHookReply);
  }

 private:
  Channel& channel_;
  SharedPage& page_;
};

[[noreturn]] void Serve(SharedPage& page, const std::string& sandbox) {
  Channel channel(kWorkerSocket);
  RemoteHost host(channel, page);
  const auto libraries = Expect<task::DeviceLibraries>(channel, FrameKind::kLibraries);
  Compiler compiler(libraries);
  compiler.Prepare();
  Require(channel.Send(FrameKind::kReady, {sandbox}));
  while (true) {
    const auto task = Expect<task::Task>(channel, FrameKind::kTask);
    page.received = true;
    const task::TaskResult result = compiler.Run(task, host);
    Require(channel.Send(FrameKind::kResult, {result.SerializeAsString()}));
    compiler.Prepare();
  }
}

}  // namespace

int WorkerMain() {
  // Had the daemon died before this, the socket would be closed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "kilnd-worker");
  void* page =
      mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerPage, 0);
  if (page == MAP_FAILED) {
    std::fputs("kilnd: only the daemon can start a worker\n", stderr);
    return 2;
  }
  close_range(kWorkerPage, ~0U, 0);
  const std::string sandbox = ConfineThisProcess();
  Thread thread;
  const absl::Status started = thread.Start(
      kCompilerStackBytes, [page, &sandbox] { Serve(*static_cast<SharedPage*>(page), sandbox); });
  if (!started.ok()) std::fprintf(stderr, "%s\n", std::string(started.message()).c_str());
  return 1;
}

}  // namespace kiln
