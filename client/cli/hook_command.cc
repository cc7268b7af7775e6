#include "client/cli/hook_command.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/descriptor.h"
#include "common/spawn.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

// The reply limit for a server that states none. It is the highest limit that a server can have.
constexpr size_t kMaxReplyBytes = size_t{1} << 30;
constexpr size_t kMaxMessageBytes = 16 << 10;

// The first line is a watchdog: when the other end of descriptor 3 closes, for
// whatever reason, it kills the command's process group.
constexpr char kWrapper[] = R"(
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
export KILN_STAGE="$2" KILN_MODULE="$3" KILN_TARGET="$4"
exec /bin/sh -c "$1" sh 3<&-
)";

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

size_t ReplyLimit(const v1::HookCall& call) {
  return call.max_reply_bytes() == 0 ? kMaxReplyBytes
                                     : std::min<size_t>(call.max_reply_bytes(), kMaxReplyBytes);
}

struct CommandResult {
  int wait_status = 0;
  std::string out;
  std::string err;
};

absl::StatusOr<CommandResult> Run(const std::string& command, const v1::HookCall& call,
                                  const std::string& input, const std::string& directory,
                                  const std::stop_token& stop) {
  const Descriptor in(memfd_create("kiln-hook", MFD_CLOEXEC));
  Pipe out, err, lifeline;
  if (!in || !out.reader || !err.reader || !lifeline.reader || !WriteAll(in.get(), input) ||
      lseek(in.get(), 0, SEEK_SET) != 0) {
    return absl::ErrnoToStatus(errno, "cannot pass the stage's output on");
  }
  const absl::StatusOr<pid_t> pid =
      Spawn({"/bin/sh", "-c", kWrapper, "sh", command, v1::Stage_Name(call.stage()), call.module(),
             call.target()},
            {.descriptors = {in.get(), out.writer.get(), err.writer.get(), lifeline.reader.get()},
             .directory = directory});
  if (!pid.ok()) return pid.status();
  out.writer = Descriptor();
  err.writer = Descriptor();

  std::stop_source kill;
  const std::stop_callback on_kill(kill.get_token(), [&] { lifeline.writer = Descriptor(); });
  const std::stop_callback on_stop(stop, [&] { kill.request_stop(); });
  const auto read = [&, limit = ReplyLimit(call)](int fd) {
    std::string text;
    if (!ReadAll(fd, limit, text) || text.size() > limit) kill.request_stop();
    return text;
  };
  auto output = std::async(std::launch::async, read, out.reader.get());
  auto message = std::async(std::launch::async, read, err.reader.get());
  const int wait_status = WaitForChild(*pid);
  kill.request_stop();
  return CommandResult{wait_status, output.get(), message.get()};
}

}  // namespace

v1::HookReply RunHookCommands(const std::vector<HookCommand>& hooks, const v1::HookCall& call,
                              const Session& session, const std::stop_token& stop) {
  const size_t limit = ReplyLimit(call);
  v1::HookReply reply;
  for (const HookCommand& hook : hooks) {
    if (hook.stage != call.stage()) continue;
    absl::StatusOr<CommandResult> run =
        Run(hook.command, call, reply.has_replace() ? reply.replace() : call.data(),
            session.directory, stop);
    const std::string name = "the hook '" + hook.command + "' ";
    std::string rejection;
    if (!run.ok()) {
      rejection = absl::StrCat(name, "did not run: ", run.status().message());
    } else if (run->out.size() > limit || run->err.size() > limit) {
      rejection = absl::StrCat(
          name, "was stopped, as it printed more than ", limit, " bytes to standard ",
          run->out.size() > limit ? "output; if that is meant, raise kilnd's --max-request-size"
                                  : "error");
    } else if (run->wait_status != 0) {
      rejection = std::string(absl::StripAsciiWhitespace(run->err));
      if (rejection.empty()) rejection = name + DescribeExit(run->wait_status);
    }
    if (!rejection.empty()) {
      reply.set_reject(ToValidUtf8(rejection, kMaxMessageBytes));
      break;
    }
    session.console.Err(Printable(run->err.substr(0, kMaxMessageBytes)));
    if (!run->out.empty()) reply.set_replace(std::move(run->out));
  }
  return reply;
}

}  // namespace kiln::cli
