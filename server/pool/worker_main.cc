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
#include "server/pool/system_code.h"
#include "server/pool/thread.h"

namespace kiln {
namespace {

// Exits at once if `condition` is false. A worker that has lost its daemon has no state to save and
// nowhere to report an error.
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
  const Frame frame = Next(channel);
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

  bool CanRecall() override { return page_.can_recall; }

  std::optional<task::Assembled> Recall(const task::Assembly& assembly) override {
    Require(channel_.Send(FrameKind::kRecall, {assembly.SerializeAsString()}));
    const Frame reply = Next(channel_);
    if (reply.kind != FrameKind::kGranted) return std::nullopt;
    task::Assembled assembled;
    Require(assembled.ParseFromString(reply.payload));
    return assembled;
  }

  v1::HookReply CallClient(v1::HookCall call) override {
    Require(channel_.Send(FrameKind::kHookCall, {call.SerializeAsString()}));
    return Expect<v1::HookReply>(channel_, FrameKind::kHookReply);
  }

 private:
  Channel& channel_;
  SharedPage& page_;
};

// Reads frames until a task arrives. Returns `kept` if the task uses the kept job, and `own` if it
// brings its own job.
task::Task& NextTask(Channel& channel, task::Task& kept, task::Task& own) {
  while (true) {
    const Frame frame = Next(channel);
    switch (frame.kind) {
      case FrameKind::kTrim:
        TrimMemory();
        break;
      case FrameKind::kJob:
        Require(kept.ParseFromString(frame.payload));
        break;
      case FrameKind::kTaskOfJob:
        Require(kept.MergeFromString(frame.payload));
        return kept;
      default:
        Require(frame.kind == FrameKind::kTask && own.ParseFromString(frame.payload));
        return own;
    }
  }
}

[[noreturn]] void Serve(SharedPage& page, const pool::Ready& ready) {
  Channel channel(kWorkerSocket);
  RemoteHost host(channel, page);
  const auto libraries = Expect<task::DeviceLibraries>(channel, FrameKind::kLibraries);
  Compiler compiler(libraries);
  compiler.Prepare();
  Require(channel.Send(FrameKind::kReady, {ready.SerializeAsString()}));
  task::Task kept;
  while (true) {
    task::Task own;
    task::Task& task = NextTask(channel, kept, own);
    page.received = true;
    const task::TaskResult result = compiler.Run(task, host);
    Require(channel.Send(FrameKind::kResult, {result.SerializeAsString()}));
    compiler.Prepare();
    task.clear_kind();
  }
}

}  // namespace

int WorkerMain() {
  // Die with the daemon. If it has already died, this signal never comes, but the first read fails.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "kilnd-worker");
  void* page =
      mmap(nullptr, sizeof(SharedPage), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerPage, 0);
  if (page == MAP_FAILED) {
    std::fputs("kilnd: only the daemon can start a worker\n", stderr);
    return 2;
  }
  close_range(kWorkerPage, ~0U, 0);
  pool::Ready ready;
  *ready.mutable_code() = DescribeSystemCode();
  ready.set_sandbox(ConfineThisProcess());
  Thread thread;
  const absl::Status started = thread.Start(
      kCompilerStackBytes, [page, &ready] { Serve(*static_cast<SharedPage*>(page), ready); });
  if (!started.ok()) std::fprintf(stderr, "%s\n", std::string(started.message()).c_str());
  return 1;
}

}  // namespace kiln
