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

// Replaces each file atomically. All data is first written to temporary files in the same
// directories, and no file is replaced until that has succeeded. A symbolic link is followed; a
// device or a FIFO is written to directly.
absl::Status WriteFiles(const std::vector<FileToWrite>& files);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_FILE_WRITER_H_
