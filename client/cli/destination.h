// Decides where the outputs of a `kiln compile` go, and writes them.
#ifndef KILN_CLIENT_CLI_DESTINATION_H_
#define KILN_CLIENT_CLI_DESTINATION_H_

#include <sys/types.h>

#include <filesystem>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/file_writer.h"
#include "client/cli/invocation.h"
#include "client/cli/job.h"
#include "client/cli/session.h"

namespace kiln::cli {

// Returns the STEM with which the names of an input's outputs start.
std::string StemOf(const std::string& input);

// Returns STEM.MODULE.CHIP[.STAGE][-NUMBER].EXT, sanitized and shortened to be a valid file name.
// NUMBER is omitted if it is 1.
std::string OutputName(const std::string& stem, const v1::Output& output, int number);

// Chooses the outputs' paths, and keeps them from overwriting an input or each other. Thread-safe.
class Destination {
 public:
  Destination(const Invocation& invocation, const Session& session);

  // Rejects a command line that names one output file but is certain to need several, or that would
  // overwrite one of its inputs.
  absl::Status Check();

  // Whether the single output file may have to hold fatbins for several chips, and so must be a
  // bundle.
  bool NeedsBundle() const;

  // Writes the job's dumps and objects, and records their paths, or the failure, in the job.
  void Write(Job& job);

 private:
  void Protect(const std::string& input);
  bool IsProtected(const std::string& path);
  std::vector<std::string> ClaimNames(const std::vector<v1::Output>& outputs, Job& job);
  absl::Status CheckSingleObject(const std::vector<v1::Output>& objects);
  absl::Status WriteOutputs(std::vector<FileToWrite> files);

  const Invocation& invocation_;
  const Session& session_;
  // Whether -o names a file for one object, rather than a directory.
  bool is_single_file_ = false;
  // Where outputs with generated names go.
  std::filesystem::path directory_;
  std::mutex mutex_;
  std::set<std::pair<dev_t, ino_t>> inputs_;  // Guarded by mutex_.
  std::set<std::string> claimed_;             // Guarded by mutex_.
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DESTINATION_H_
