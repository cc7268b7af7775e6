#include "client/cli/run.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/command_line.h"
#include "client/cli/compile.h"
#include "client/cli/diff.h"
#include "client/cli/json.h"
#include "client/cli/tables.h"
#include "common/files.h"
#include "common/paths.h"
#include "common/spawn.h"
#include "common/text.h"
#include "common/version.h"

namespace kiln::cli {
namespace {

// Replaces each @FILE with that file's lines, without their trailing white space.
absl::StatusOr<std::vector<std::string>> ExpandFiles(const std::vector<std::string>& arguments,
                                                     const std::filesystem::path& directory) {
  std::vector<std::string> expanded;
  for (const std::string& argument : arguments) {
    if (!argument.starts_with('@')) {
      expanded.push_back(argument);
      continue;
    }
    const absl::StatusOr<std::string> content = ReadFile(directory / argument.substr(1));
    if (!content.ok()) return content.status();
    if (content->find('\0') != std::string::npos) {
      return absl::InvalidArgumentError(argument + " is not UTF-8 text; save it as UTF-8");
    }
    const std::vector<std::string> lines = absl::StrSplit(
        std::string(StripBom(*content)), absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
    for (const std::string& line : lines) {
      expanded.emplace_back(absl::StripTrailingAsciiWhitespace(line));
    }
  }
  return expanded;
}

absl::StatusOr<Invocation> Parse(const std::vector<std::string>& arguments,
                                 const Session& session) {
  absl::StatusOr<std::vector<std::string>> expanded = ExpandFiles(arguments, session.directory);
  if (!expanded.ok()) return expanded.status();
  absl::StatusOr<Invocation> call = ParseCommandLine(*std::move(expanded));
  if (call.ok() && session.console.capturing() &&
      (call->output == kStandardStream || std::ranges::count(call->inputs, kStandardStream) > 0)) {
    return absl::InvalidArgumentError("a worker's inputs and outputs must be files");
  }
  return call;
}

// Only kilnd knows the toolchain's versions, so this runs `kilnd --version`, which starts no
// server.
void PrintVersion(Console& console) {
  console.Out(std::string("kiln ") + kVersion + "\n");
  if (console.capturing()) return;
  const absl::StatusOr<pid_t> pid =
      Spawn({ExecutablePath().replace_filename("kilnd"), "--version"},
            {.descriptors = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}});
  if (pid.ok()) WaitForChild(*pid);
}

absl::Status Administer(const Invocation& call, Client& client, Console& console) {
  if (call.command == Command::kClearCache) return client.ClearCache();
  if (call.command == Command::kStop) {
    absl::Status status = client.Shutdown();
    if (!absl::IsNotFound(status)) return status;
    console.Err("kiln: no daemon is running\n");
    return absl::OkStatus();
  }
  const absl::StatusOr<v1::Info> info = client.GetInfo();
  if (!info.ok()) return info.status();
  if (call.command == Command::kStatus) {
    console.Out(call.json ? AsLine(StatusAsJson(client.address(), *info))
                          : FormatStatus(client.address(), *info));
  } else {
    console.Out(call.json ? AsLine(FromMessage(info->toolchain()))
                          : FormatTargets(info->toolchain()));
  }
  return absl::OkStatus();
}

}  // namespace

ExitStatus Run(const std::vector<std::string>& arguments, const Session& session) {
  Console& console = session.console;
  const auto fail = [&](ExitStatus exit, const absl::Status& status) {
    console.Fail(status);
    return exit;
  };
  const absl::StatusOr<Invocation> call = Parse(arguments, session);
  if (!call.ok()) return fail(kUsage, call.status());
  if (call->command == Command::kHelp) {
    console.Out(call->help);
    return kDone;
  }
  if (call->command == Command::kVersion) {
    PrintVersion(console);
    return kDone;
  }
  if (call->command == Command::kDiff) return RunDiff(*call, session);

  for (const std::string& warning : call->warnings) console.Err("kiln: warning: " + warning + "\n");
  const absl::StatusOr<Client*> client = session.clients.Get(call->client);
  if (!client.ok()) return fail(kUsage, client.status());
  if (call->command == Command::kCompile) return RunCompile(*call, session, **client);
  const absl::Status status = Administer(*call, **client, console);
  return status.ok() ? kDone
                     : fail(absl::IsInvalidArgument(status) ? kUsage : kServerError, status);
}

}  // namespace kiln::cli
