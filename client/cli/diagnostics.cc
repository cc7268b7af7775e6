#include "client/cli/diagnostics.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/console.h"
#include "common/ir_format.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

// How much of the source line is shown on each side of the caret. Generated code can have lines
// that are megabytes long.
constexpr size_t kContextBytes = 120;

bool IsContinuation(char c) { return (c & 0xC0) == 0x80; }

std::string Styled(bool colour, const char* style, const std::string& text) {
  return colour ? absl::StrCat("\x1b[", style, "m", text, "\x1b[0m") : text;
}

std::optional<std::string_view> LineOf(std::string_view source, uint32_t number) {
  const bool binary = source.starts_with(kMlirBytecodeMagic) || IsLlvmBitcode(source);
  if (number == 0 || binary) return std::nullopt;
  source = StripBom(source);
  const char newline = source.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (; number > 1; --number) {
    const size_t end = source.find(newline);
    if (end == std::string_view::npos) return std::nullopt;
    source.remove_prefix(end + 1);
  }
  source = source.substr(0, source.find(newline));
  if (source.ends_with('\r')) source.remove_suffix(1);
  if (source.empty() || source.find('\0') != std::string_view::npos) return std::nullopt;
  return source;
}

std::string Excerpt(std::string_view line, uint32_t column, bool colour) {
  const size_t caret = std::min<size_t>(column == 0 ? 0 : column - 1, line.size());
  size_t begin = caret - std::min(caret, kContextBytes);
  size_t end = std::min(line.size(), begin + 2 * kContextBytes);
  while (begin > 0 && begin < caret && IsContinuation(line[begin])) ++begin;
  while (end < line.size() && end > caret && IsContinuation(line[end])) --end;
  const std::string before =
      (begin > 0 ? "..." : "") + Printable(line.substr(begin, caret - begin));
  std::string shown =
      before + Printable(line.substr(caret, end - caret)) + (end < line.size() ? "...\n" : "\n");
  if (column == 0) return shown;
  std::string indent;
  for (const char c : before) {
    if (!IsContinuation(c)) indent += c == '\t' ? '\t' : ' ';
  }
  return shown + indent + Styled(colour, "1;32", "^") + "\n";
}

std::string Label(v1::Severity severity, bool colour) {
  if (severity == v1::WARNING) return Styled(colour, "1;35", "warning:");
  if (severity == v1::NOTE) return Styled(colour, "1;36", "note:");
  return Styled(colour, "1;31", "error:");
}

}  // namespace

std::string FormatDiagnostic(const v1::Diagnostic& diagnostic, const std::string& name,
                             std::string_view source, bool colour) {
  std::string place = diagnostic.file().empty() ? name : diagnostic.file();
  if (!diagnostic.file().empty() && diagnostic.line() != 0) {
    absl::StrAppend(&place, ":", diagnostic.line());
    if (diagnostic.column() != 0) absl::StrAppend(&place, ":", diagnostic.column());
  }
  const std::string message(absl::StripTrailingAsciiWhitespace(diagnostic.message()));
  const size_t end = std::min(message.find('\n'), message.size());
  std::string headline = message.substr(0, end);
  if (!diagnostic.target().empty() && diagnostic.severity() != v1::NOTE) {
    const std::string unit = diagnostic.module().empty() ? "" : diagnostic.module() + ", ";
    absl::StrAppend(&headline, " [", ToValidUtf8(unit, kContextBytes), diagnostic.target(), "]");
  }
  std::string text = absl::StrCat(Styled(colour, "1", Printable(place) + ":"), " ",
                                  Label(diagnostic.severity(), colour), " ",
                                  Styled(colour, "1", Printable(headline)), "\n");
  if (const auto line = LineOf(source, diagnostic.file() == name ? diagnostic.line() : 0)) {
    text += Excerpt(*line, diagnostic.column(), colour);
  }
  return end == message.size() ? text : text + Printable(message.substr(end + 1)) + "\n";
}

}  // namespace kiln::cli
