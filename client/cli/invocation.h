// What a command line asks for, as plain data.
#ifndef KILN_CLIENT_CLI_INVOCATION_H_
#define KILN_CLIENT_CLI_INVOCATION_H_

#include <string>
#include <vector>

#include "client/client.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kUsage = 2, kServerError = 3 };

// As an input, standard input; as an output, standard output.
inline constexpr char kStandardStream[] = "-";

enum class Command { kHelp, kVersion, kCompile, kDiff, kStatus, kTargets, kStop, kClearCache };

struct HookCommand {
  v1::Stage stage;
  std::string command;
};

inline constexpr char kDefaultSplitMarker[] = "// -----";

struct SplitMarkers {
  // If not empty, the input is split at each occurrence of this marker.
  std::string input_marker;
  std::string output_marker = kDefaultSplitMarker;
};

// An MLIR pass, as `kiln opt` is given it.
struct Pass {
  std::string name;
  std::string options;
};

struct Invocation {
  Command command = Command::kHelp;
  // What kHelp prints.
  std::string help;
  ClientOptions client;
  bool json = false;
  std::vector<std::string> inputs;

  // The remaining fields are for kCompile, which covers both `kiln compile` and `kiln opt`.

  // The parts of the request that all inputs share, except those that must be read from files.
  v1::CompileRequest request;
  std::vector<std::string> libraries;
  std::vector<std::string> policies;
  std::vector<v1::Stage> dumps;
  std::vector<HookCommand> hooks;
  // The passes that were given as separate flags, in order. `ApplyPasses` puts them into the
  // request.
  std::vector<Pass> passes;
  SplitMarkers split;
  std::string output;
  std::string depfile;
  std::string depfile_target;
  // How many inputs to compile at once. 0 chooses a number from the size of the server's pool.
  unsigned jobs = 0;
  bool report = false;
  bool timings = false;
  // Warnings about the command line itself.
  std::vector<std::string> warnings;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_INVOCATION_H_
