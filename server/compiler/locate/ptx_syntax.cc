#include "server/compiler/locate/ptx_syntax.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace kiln {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '%'; }

void SkipPast(std::string_view& text, size_t opening, std::string_view closing) {
  const size_t end = text.find(closing, opening);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + closing.size());
}

// Parses one function. `text` starts just after `keyword`, which is `.entry` or `.func`, and is
// advanced past the function.
Listing::Function TakeFunction(std::string_view keyword, std::string_view& text) {
  Listing::Function function = {.is_kernel = keyword == ".entry"};
  int parentheses = 0;
  int braces = 0;
  // A pragma between the header and the body ends in a semicolon, as a declaration does.
  bool is_in_pragma = false;
  for (std::string_view token; !(token = TakePtxToken(text)).empty();) {
    parentheses += token == "(" ? 1 : token == ")" ? -1 : 0;
    braces += token == "{" ? 1 : token == "}" ? -1 : 0;
    if (function.name.empty() && parentheses == 0 && IsNameCharacter(token[0]))
      function.name = token;
    if (braces > 0) continue;
    if (token == "}") break;
    if (token == ";" && !is_in_pragma) return function;
    if (token == ";" || token == ".pragma") is_in_pragma = token != ";";
  }
  function.text = {keyword.begin(), text.begin()};
  return function;
}

}  // namespace

std::string_view TakePtxToken(std::string_view& text) {
  while (!text.empty()) {
    if (absl::ascii_isspace(text[0])) {
      text.remove_prefix(1);
    } else if (text.starts_with("//")) {
      SkipPast(text, 2, "\n");
    } else if (text.starts_with("/*")) {
      SkipPast(text, 2, "*/");
    } else if (text[0] == '"') {
      SkipPast(text, 1, "\"");
    } else {
      const bool is_word = text[0] == '.' || IsNameCharacter(text[0]);
      const std::string_view token(
          text.begin(), is_word ? std::find_if_not(text.begin() + 1, text.end(), IsNameCharacter)
                                : text.begin() + 1);
      text.remove_prefix(token.size());
      return token;
    }
  }
  return {};
}

std::vector<Listing::Function> FindPtxFunctions(std::string_view text) {
  std::vector<Listing::Function> functions;
  for (std::string_view token; !(token = TakePtxToken(text)).empty();) {
    if (token == ".entry" || token == ".func") functions.push_back(TakeFunction(token, text));
  }
  return functions;
}

std::string ChipOfPtx(std::string_view text) {
  for (std::string_view token; !(token = TakePtxToken(text)).empty() && token != "{";) {
    for (const std::string_view prefix : {"sm_", "compute_"}) {
      if (token.starts_with(prefix)) return "sm_" + std::string(token.substr(prefix.size()));
    }
  }
  return "";
}

bool IsPtx(std::string_view text) {
  const std::string_view first = TakePtxToken(text);
  return first == ".version" || first == ".target";
}

}  // namespace kiln
