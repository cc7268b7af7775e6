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

enum class Command { kHelp, kVersion, kCompile, kStatus, kTargets, kStop, kClearCache };

struct HookCommand {
  v1::Stage stage;
  std::string command;
};

struct Invocation {
  Command command = Command::kHelp;
  // What kHelp prints.
  std::string help;
  ClientOptions client;
  bool json = false;

  // The rest is for kCompile, which `kiln opt` is too.
  std::vector<std::string> inputs;
  // What all inputs share, except what has to be read from files.
  v1::CompileRequest request;
  std::vector<std::string> libraries;
  std::vector<std::string> policies;
  std::vector<v1::Stage> dumps;
  std::vector<HookCommand> hooks;
  std::string output;
  std::string depfile;
  std::string depfile_target;
  // Inputs in flight; 0 follows the size of the server's pool.
  unsigned jobs = 0;
  bool report = false;
  bool timings = false;
  // About the command line itself.
  std::vector<std::string> warnings;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_INVOCATION_H_
