#include "server/compiler/backend/nvidia/flags.h"

#include <re2/re2.h>

#include "llvm/ADT/StringExtras.h"

namespace kiln {

FailureOr<std::vector<std::string>> CheckAssemblerFlags(const std::vector<std::string>& flags,
                                                        mlir::Location location) {
  // None of these names a file, or changes the chip or what is written.
  static const RE2 switches(
      "--(compile-only|device-debug|disable-optimizer-constants|disable-warnings|"
      "dont-merge-basicblocks|generate-line-info|legacy-bar-warp-wide-behavior|"
      "optimize-float-atomics|override-directive-values|preserve-relocs|return-at-end|"
      "sp-bounds-check|suppress-[-a-z]+|verbose|warn-on-[-a-z]+|warning-as-error)|"
      "-(c|g|lineinfo|v|w|Werror|warn-double-usage|warn-lmem-usage|warn-spills|O[0-3])");
  static const RE2 with_value(
      "--(allow-expensive-optimizations|def-load-cache|def-store-cache|"
      "device-function-maxrregcount|fmad|force-load-cache|force-store-cache|maxntid|"
      "maxrregcount|minnctapersm|Ofast-compile|opt-level|position-independent-code|"
      "register-usage-level)|"
      "-(dlcm|dscm|flcm|fmad|fscm|maxntid|maxrregcount|minnctapersm|O|Ofc|pic|regUsageLevel)");
  static const RE2 plain_value(R"(\w+(,\w+)*)");

  llvm::SmallVector<llvm::StringRef> words;
  for (const std::string& flag : flags) llvm::SplitString(flag, words);
  std::vector<std::string> checked;
  for (size_t i = 0; i < words.size(); ++i) {
    auto [name, value] = words[i].split('=');
    if (RE2::FullMatch(words[i].str(), switches)) {
      checked.push_back(words[i].str());
      continue;
    }
    if (!RE2::FullMatch(name.str(), with_value)) {
      return mlir::emitError(location)
             << "the assembler flag '" << name << "' is not on the allow list (docs/security.md)";
    }
    if (name == words[i] && i + 1 < words.size()) value = words[++i];
    if (!RE2::FullMatch(value.str(), plain_value)) {
      return mlir::emitError(location) << "the assembler flag '" << name << "' needs a value";
    }
    checked.push_back((name + "=" + value).str());
  }
  return checked;
}

bool ChangesCode(const std::string& flag) {
  static const RE2 only_prints(
      "--(disable-warnings|suppress-[-a-z]+-warning|verbose|warn-on-[-a-z]+|warning-as-error)|-(v|"
      "w|Werror|warn-[-a-z]+)");
  return !RE2::FullMatch(flag, only_prints);
}

bool MakesRelocatable(const std::vector<std::string>& flags) {
  return llvm::is_contained(flags, "-c") || llvm::is_contained(flags, "--compile-only");
}

}  // namespace kiln
