#include <grpc/support/log.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "client/cli/command_line.h"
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
  // Debian's Abseil checks every lock for cycles unless told not to.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Each failure comes back as a status, which gRPC would also log in its own words.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
  kiln::cli::Console console(kiln::cli::Console::kStandardStreams);
  kiln::cli::ClientPool clients;
  // Nothing is buffered, and shutting gRPC down would take longer than a cached compile.
  _exit(kiln::cli::Main({argv + 1, argv + argc}, {console, clients}));
}
