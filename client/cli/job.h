#ifndef KILN_CLIENT_CLI_JOB_H_
#define KILN_CLIENT_CLI_JOB_H_

#include <algorithm>
#include <string>
#include <vector>

#include "client/cli/invocation.h"
#include "client/cli/source.h"
#include "client/cli/weights/held_weights.h"
#include "client/client.h"

namespace kiln::cli {

struct WrittenFile {
  std::string path;
  size_t bytes = 0;
};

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
  Source source;
  // The parts of `source` that were not sent, and that the objects therefore lack.
  HeldWeights weights;
  ExitStatus status = kDone;
  Compilation compilation;
  // One for each of the compilation's objects and dumps, if they were written.
  std::vector<WrittenFile> object_files;
  std::vector<WrittenFile> dump_files;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_JOB_H_
