#ifndef KILN_CLIENT_CLI_FILE_WRITER_H_
#define KILN_CLIENT_CLI_FILE_WRITER_H_

#include <filesystem>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/content.h"

namespace kiln::cli {

// Refuses if `fd` is a terminal and `data` is not text.
absl::Status CheckNotBinaryOnTerminal(int fd, const Content& data);

struct FileToWrite {
  std::filesystem::path path;
  Content data;
};

// Replaces each file atomically, and none until all have been written beside their
// places. A symbolic link is followed; a device or a FIFO is written to directly.
absl::Status WriteFiles(const std::vector<FileToWrite>& files);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_FILE_WRITER_H_
