#ifndef KILN_CLIENT_CLI_SOURCE_H_
#define KILN_CLIENT_CLI_SOURCE_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace kiln::cli {

// The content of an input. A large file is mapped into memory and not copied, so that a model's
// weights can pass through a few pages at a time. As with mlir-opt, such a file must not be cut
// short while it is being compiled.
class Source {
 public:
  Source() = default;
  explicit Source(std::string text) : text_(std::move(text)) {}

  static absl::StatusOr<Source> Open(const std::filesystem::path& path);

  // Valid until the source is moved or destroyed.
  std::string_view text() const {
    return mapping_ ? std::string_view(mapping_.get(), size_) : text_;
  }

  // Lets the system take back the memory that holds `part`, if that lies in the mapping. It is read
  // from the file again if it is needed.
  void Release(std::string_view part) const;

 private:
  std::string text_;
  std::shared_ptr<const char> mapping_;
  size_t size_ = 0;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_SOURCE_H_
