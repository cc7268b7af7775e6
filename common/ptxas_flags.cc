#include "common/ptxas_flags.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace kiln {
namespace {

// No allowed flag names a file, or changes the chip or the kind of output.
bool IsSwitch(const std::string& word) {
  static const RE2 switches(
      "--(compile-only|compiler-annotations|device-debug|disable-optimizer-constants|"
      "disable-warnings|dont-merge-basicblocks|extensible-whole-program|"
      "g-tensor-memory-access-check|generate-line-info|gno-tensor-memory-access-check|"
      "legacy-bar-warp-wide-behavior|make-errors-visible-at-exit|optimize-float-atomics|"
      "override-directive-values|preserve-relocs|return-at-end|sp-bounds-check|suppress-[-a-z]+|"
      "verbose|warn-on-[-a-z]+|warning-as-error)|"
      "-(annotate|c|disable-optimizer-consts|ewp|g|g(no)?-tmem-access-check|"
      "legacy-bar-warp-wide-behavior|lineinfo|make-errors-visible-at-exit|no-bb-merge|"
      "opt-fp-atomics|override-directive-values|preserve-relocs|ret-end|sp-bounds-check|"
      "suppress-[-a-z]+|v|w|Werror|warn-double-usage|warn-lmem-usage|warn-spills|O[0-3])");
  return RE2::FullMatch(word, switches);
}

bool AnyMatches(const std::vector<std::string>& flags, const RE2& pattern) {
  return std::ranges::any_of(
      flags, [&](const std::string& flag) { return RE2::FullMatch(flag, pattern); });
}

}  // namespace

bool AssemblerFlagTakesValue(const std::string& name) {
  static const RE2 with_value(
      "--(allow-expensive-optimizations|def-load-cache|def-store-cache|"
      "device-function-maxrregcount|device-stack-protector|entry|fmad|force-load-cache|"
      "force-store-cache|maxntid|maxrregcount|minnctapersm|Ofast-compile|opt-level|"
      "position-independent-code|register-usage-level|sanitize)|"
      "-(allow-expensive-optimizations|device-stack-protector|dlcm|dscm|e|flcm|fmad|fscm|"
      "func-maxrregcount|maxntid|maxrregcount|minnctapersm|O|Ofc|pic|regUsageLevel|sanitize)");
  return RE2::FullMatch(name, with_value);
}

absl::StatusOr<std::vector<std::string>> CheckAssemblerFlags(
    const std::vector<std::string>& flags) {
  if (flags.empty()) return flags;
  static const RE2 plain_value(R"([\w$]+(,[\w$]+)*)");
  const std::vector<std::string> words =
      absl::StrSplit(absl::StrJoin(flags, " "), absl::ByAnyChar(" \t\n\v\f\r"), absl::SkipEmpty());
  std::vector<std::string> checked;
  for (size_t i = 0; i < words.size(); ++i) {
    if (IsSwitch(words[i])) {
      checked.push_back(words[i]);
      continue;
    }
    std::pair<std::string, std::string> parts = absl::StrSplit(words[i], absl::MaxSplits('=', 1));
    auto& [name, value] = parts;
    const auto refuse = [&](const char* reason) {
      return absl::InvalidArgumentError("the assembler flag '" + parts.first + "' " + reason);
    };
    if (!AssemblerFlagTakesValue(name))
      return refuse("is not on the allow list (docs/security.md)");
    if (name == words[i] && i + 1 < words.size()) value = words[++i];
    if (!RE2::FullMatch(value, plain_value)) return refuse("needs a value");
    checked.push_back(name.append("=").append(value));
  }
  return checked;
}

bool ChangesCode(const std::string& flag) {
  static const RE2 only_prints(
      "--(disable-warnings|verbose|warning-as-error)|-(v|w|Werror)|"
      "--?(warn-[-a-z]+|suppress-[-a-z]+-(warning|advisory-info))");
  return !RE2::FullMatch(flag, only_prints);
}

bool IsVerbose(const std::vector<std::string>& flags) {
  return std::ranges::count(flags, "-v") + std::ranges::count(flags, "--verbose") > 0;
}

bool MakesRelocatable(const std::vector<std::string>& flags) {
  static const RE2 relocatable("-c|--compile-only|-ewp|--extensible-whole-program");
  return AnyMatches(flags, relocatable);
}

bool ChoosesOptLevel(const std::vector<std::string>& flags) {
  static const RE2 chooses(
      "-O=?[0-9]+|--opt-level=.*|-g|--device-debug|(-Ofc|--Ofast-compile)=(min|mid|max)");
  return AnyMatches(flags, chooses);
}

}  // namespace kiln
