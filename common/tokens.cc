#include "common/tokens.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace kiln {

std::vector<std::string> ParseTokens(std::string_view text) {
  std::vector<std::string> tokens;
  const std::string lines(StripBom(text));
  for (absl::string_view line : absl::StrSplit(lines, absl::ByAnyChar("\r\n"))) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    tokens.emplace_back(line.substr(0, line.find_first_of(" \t\v\f")));
  }
  return tokens;
}

}  // namespace kiln
