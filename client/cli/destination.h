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

// The first part of the names of an input's outputs.
std::string StemOf(const std::string& input);

// STEM.MODULE.CHIP[.STAGE][-NUMBER].EXT, made safe and short enough for a file's name.
// Number 1 is left out.
std::string OutputName(const std::string& stem, const v1::Output& output, int number);

// Thread-safe.
class Destination {
 public:
  Destination(const Invocation& invocation, const Session& session);

  // Refuses a command line that is sure to need more than the one file it names, or
  // to overwrite one that it reads.
  absl::Status Check();

  // Whether fatbins for several chips may be asked for, and one file is to hold them all.
  bool NeedsBundle() const;

  // Writes the job's dumps and objects, and records in it their paths or the failure.
  void Write(Job& job);

 private:
  void Protect(const std::string& input);
  bool IsProtected(const std::string& path);
  std::vector<std::string> ClaimNames(const std::vector<v1::Output>& outputs, Job& job);
  absl::Status CheckSingleObject(const std::vector<v1::Output>& objects);
  absl::Status WriteOutputs(std::vector<FileToWrite> files);

  const Invocation& invocation_;
  const Session& session_;
  // -o names the one object.
  bool single_ = false;
  // Where outputs with generated names go.
  std::filesystem::path directory_;
  std::mutex mutex_;
  std::set<std::pair<dev_t, ino_t>> inputs_;  // Guarded by mutex_.
  std::set<std::string> claimed_;             // Guarded by mutex_.
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DESTINATION_H_
