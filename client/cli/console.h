#ifndef KILN_CLIENT_CLI_CONSOLE_H_
#define KILN_CLIENT_CLI_CONSOLE_H_

#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace kiln::cli {

// Returns `text` as valid UTF-8 that is safe to print on a terminal: control characters, other than
// newline and tab, become '?'.
std::string Printable(std::string_view text);

// Handles all output of a command. Thread-safe, and unbuffered. Callers must pass any text from
// users, files or servers through `Printable`.
class Console {
 public:
  enum Mode { kStandardStreams, kCapture };

  explicit Console(Mode mode);

  void Out(std::string_view text);
  void Err(std::string_view text);

  // Prints "kiln: error: " and the status's message.
  void Fail(const absl::Status& status);

  // On a terminal, shows `line` until the next thing is printed.
  void Progress(std::string_view line);

  bool colour() const { return colour_; }
  bool capturing() const { return mode_ == kCapture; }

  // Call these two only after the command has ended, since they take no lock.
  const std::string& captured() const { return captured_; }
  const absl::Status& output_status() const { return output_status_; }

 private:
  void Print(int fd, std::string_view text);

  const Mode mode_;
  const bool terminal_;
  const bool colour_;
  std::mutex mutex_;
  bool progress_shown_ = false;  // Guarded by mutex_, as are the next two.
  std::string captured_;
  absl::Status output_status_;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_CONSOLE_H_
