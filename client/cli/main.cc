#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "client/cli/command_line.h"
#include "client/cli/process.h"
#include "client/cli/python_bridge.h"
#include "client/cli/run.h"
#include "client/cli/worker.h"

namespace kiln::cli {
namespace {

ExitStatus Main(std::vector<std::string> arguments, const Session& session) {
  Console& console = session.console;
  // The shells' completion scripts run `kiln --complete COMMAND PREVIOUS WORD`.
  if (arguments.size() == 4 && arguments[0] == "--complete") {
    for (const std::string& word : Completions(arguments[1], arguments[2], arguments[3])) {
      console.Out(word + "\n");
    }
    return kDone;
  }
  if (arguments.size() == 1 && arguments[0] == "--python-bridge") ServePython(session.clients);
  ExitStatus status = kDone;
  absl::Status streams;
  if (std::erase(arguments, "--persistent_worker") > 0) {
    streams = ServeBazel(arguments, session.clients);
  } else {
    status = Run(arguments, session);
    streams = console.output_status();
  }
  if (streams.ok()) return status;
  console.Fail(streams);
  return std::max(status, kFailed);
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  kiln::cli::SetUpShortLivedProcess();
  kiln::cli::Console console(kiln::cli::Console::kStandardStreams);
  kiln::cli::ClientPool clients;
  _exit(kiln::cli::Main({argv + 1, argv + argc}, {console, clients}));
}
