#include "client/cli/console.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "common/descriptor.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool IsCapableTerminal() {
  const char* term = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

bool WantsColour() {
  const char* no_colour = std::getenv("NO_COLOR");
  return no_colour == nullptr || *no_colour == '\0';
}

}  // namespace

std::string Printable(std::string_view text) {
  const std::string valid = ToValidUtf8(text);
  std::string printable;
  for (size_t i = 0; i < valid.size(); ++i) {
    const char c = valid[i];
    const bool c1_control = c == '\xC2' && static_cast<unsigned char>(valid[i + 1]) < 0xA0;
    if (c1_control) ++i;
    printable += c1_control || (absl::ascii_iscntrl(c) && c != '\n' && c != '\t') ? '?' : c;
  }
  return printable;
}

Console::Console(Mode mode)
    : mode_(mode),
      terminal_(mode == kStandardStreams && IsCapableTerminal()),
      colour_(terminal_ && WantsColour()) {}

void Console::Out(std::string_view text) { Print(STDOUT_FILENO, text); }
void Console::Err(std::string_view text) { Print(STDERR_FILENO, text); }

void Console::Fail(const absl::Status& status) {
  Err("kiln: error: " + Printable(std::string(status.message())) + "\n");
}

void Console::Progress(std::string_view line) {
  if (!terminal_) return;
  const std::lock_guard lock(mutex_);
  if (progress_shown_ || !line.empty()) WriteAll(STDERR_FILENO, std::string(kEraseLine) += line);
  progress_shown_ = !line.empty();
}

void Console::Print(int fd, std::string_view text) {
  if (text.empty()) return;
  const std::lock_guard lock(mutex_);
  if (capturing()) {
    captured_ += text;
    return;
  }
  if (std::exchange(progress_shown_, false)) WriteAll(STDERR_FILENO, kEraseLine);
  if (!WriteAll(fd, text) && fd == STDOUT_FILENO) {
    output_status_ = absl::ErrnoToStatus(errno, "cannot write to standard output");
  }
}

}  // namespace kiln::cli
