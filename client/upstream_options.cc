#include "client/upstream_options.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/text.h"

namespace kiln {

absl::StatusOr<std::vector<std::string>> SplitOutsideQuotes(std::string_view text,
                                                            std::string_view separators) {
  std::vector<std::string> pieces(1);
  char quote = 0;
  int depth = 0;
  for (const char c : text) {
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '{' || c == '(') {
      ++depth;
    } else if (c == '}' || c == ')') {
      --depth;
    } else if (depth == 0 && separators.find(c) != std::string_view::npos) {
      pieces.emplace_back();
      continue;
    }
    pieces.back() += c;
  }
  if (quote != 0 || depth != 0) {
    return absl::InvalidArgumentError("unbalanced quotes or brackets in: " + std::string(text));
  }
  std::erase(pieces, "");
  return pieces;
}

std::string Unquote(const std::string& text) {
  absl::string_view value = absl::StripAsciiWhitespace(text);
  if (value.size() >= 2) {
    const std::string ends{value.front(), value.back()};
    if (ends == "\"\"" || ends == "''" || ends == "{}") value = value.substr(1, value.size() - 2);
  }
  return std::string(absl::StripAsciiWhitespace(value));
}

absl::StatusOr<UpstreamOptions> ParseUpstreamOptions(std::string_view text) {
  UpstreamOptions options;
  const std::map<std::string, std::string*> strings = {{"format", &options.format},
                                                       {"opts", &options.opts},
                                                       {"section", &options.section},
                                                       {"toolkit", &options.toolkit}};
  const auto pairs = SplitOutsideQuotes(text, " \t\r\n");
  if (!pairs.ok()) return pairs.status();
  for (const std::string& pair : *pairs) {
    const size_t equals = pair.find('=');
    const std::string key = pair.substr(0, equals);
    if (key != "l" && !strings.contains(key)) {
      return absl::InvalidArgumentError("no such option '" + key +
                                        "'; there are format, opts, l, section and toolkit, and a "
                                        "value with spaces needs quotes");
    }
    if (equals == std::string::npos) return absl::InvalidArgumentError(key + " needs a value");
    const std::string value = pair.substr(equals + 1);
    if (key != "l") {
      *strings.at(key) = Unquote(value);
      continue;
    }
    const auto names = SplitOutsideQuotes(value.starts_with('{') ? Unquote(value) : value, ",");
    if (!names.ok()) return names.status();
    for (const std::string& name : *names) options.libraries.push_back(Unquote(name));
  }
  return options;
}

absl::Status ApplyUpstreamOptions(const UpstreamOptions& upstream, v1::Options& options) {
  const std::map<std::string, v1::Emit> formats = {
      {"offloading", v1::EMIT_BITCODE}, {"llvm", v1::EMIT_BITCODE},
      {"assembly", v1::EMIT_ISA},       {"isa", v1::EMIT_ISA},
      {"binary", v1::EMIT_BIN},         {"bin", v1::EMIT_BIN},
      {"fatbinary", v1::EMIT_FATBIN},   {"fatbin", v1::EMIT_FATBIN}};
  const auto format = formats.find(upstream.format);
  if (format == formats.end()) {
    return absl::InvalidArgumentError("no such format '" + upstream.format +
                                      "'; use llvm, isa, bin or fatbin");
  }
  options.set_emit(v1::EMIT_MLIR);
  options.mutable_mlir()->set_object_format(format->second);
  options.mutable_mlir()->set_section(ToValidUtf8(upstream.section));
  // This simple split is enough, because no flag that the server allows contains a space or a
  // quote.
  const std::string flags = ToValidUtf8(upstream.opts);
  for (const absl::string_view flag :
       absl::StrSplit(flags, absl::ByAnyChar(" \t\r\n\"'"), absl::SkipEmpty())) {
    options.add_assembler_flags(std::string(flag));
  }
  return absl::OkStatus();
}

}  // namespace kiln
