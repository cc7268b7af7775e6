#ifndef KILN_CLIENT_CLI_JOB_H_
#define KILN_CLIENT_CLI_JOB_H_

#include <algorithm>
#include <string>
#include <vector>

#include "client/cli/invocation.h"
#include "client/client.h"

namespace kiln::cli {

// One input of a `kiln compile`, and what came of it.
struct Job {
  void Fail(ExitStatus failure, v1::Diagnostic error) {
    status = std::max(status, failure);
    compilation.diagnostics.push_back(std::move(error));
  }

  // As on the command line.
  std::string input;
  // As in diagnostics.
  std::string name;
  std::string source;
  ExitStatus status = kDone;
  Compilation compilation;
  // Where each of the compilation's objects and dumps was written, if they were.
  std::vector<std::string> object_paths;
  std::vector<std::string> dump_paths;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_JOB_H_
