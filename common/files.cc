#include "common/files.h"

#include <fcntl.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <cerrno>

namespace kiln {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const std::string what = "cannot read '" + path.string() + "'";
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return absl::ErrnoToStatus(errno, what);
  google::protobuf::io::FileInputStream stream(fd, /*block_size=*/1 << 16);
  stream.SetCloseOnDelete(true);
  std::string content;
  const void* block = nullptr;
  for (int size = 0; stream.Next(&block, &size);) {
    content.append(static_cast<const char*>(block), size);
  }
  if (stream.GetErrno() != 0) return absl::ErrnoToStatus(stream.GetErrno(), what);
  return content;
}

}  // namespace kiln
