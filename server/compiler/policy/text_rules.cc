#include <optional>

#include "server/compiler/policy/rules.h"

namespace kiln {
namespace {

class TextChecker {
 public:
  TextChecker(const Rule& rule, std::string_view text, Syntax syntax,
              llvm::function_ref<mlir::Location(size_t)> locate, Locator& locator)
      : rule_(rule),
        filter_(rule),
        text_(text),
        syntax_(syntax),
        locate_(locate),
        locator_(locator) {}

  // One violation for each function that has the text.
  void Deny(const std::string& source) {
    const auto pattern = CompilePattern("(?m)" + source);
    bool reported_outside = false;
    for (size_t from = 0; from < text_.size();) {
      const std::optional<std::string_view> match = Find(*pattern, text_, from);
      if (!match) return;
      const size_t offset = match->data() - text_.data();
      const Listing::Function* function = listing().At(text_.data() + offset);
      const std::string finding =
          "contains `" + Line(offset) + "`, which matches \"" + source + "\"";
      if (function == nullptr) {
        if (filter_.CoversAll() && !std::exchange(reported_outside, true)) {
          EmitViolation(rule_, "deny_text", locate_(offset), "the module", finding);
        }
        from = std::min(text_.find('\n', offset), text_.size()) + 1;
        continue;
      }
      const llvm::StringRef kernel = kernels().lookup(function);
      if (filter_.CoversAll() || !kernel.empty()) {
        EmitViolation(rule_, "deny_text", locate_(offset), Subject(function->name, kernel),
                      finding);
      }
      from = function->text.data() + function->text.size() - text_.data();
    }
  }

  // Anywhere in the text or, with a filter, in the reach of each kernel that it covers.
  void Require(const std::string& source) {
    const auto pattern = CompilePattern("(?m)" + source);
    const std::string finding = "has no text that matches \"" + source + "\"";
    if (filter_.CoversAll()) {
      if (!Find(*pattern, text_, 0)) {
        EmitViolation(rule_, "require_text", locator_.OfSymbol(""), "the module", finding);
      }
      return;
    }
    for (const Listing::Function& kernel : listing().functions()) {
      if (kernel.is_kernel && filter_.Covers(kernel.name) &&
          llvm::none_of(listing().Reach(kernel), [&](const Listing::Function* function) {
            return Find(*pattern, function->text, 0).has_value();
          })) {
        EmitViolation(rule_, "require_text", locator_.OfSymbol(kernel.name),
                      Subject(kernel.name, kernel.name), finding);
      }
    }
  }

 private:
  static std::optional<std::string_view> Find(const RE2& pattern, std::string_view text,
                                              size_t from) {
    re2::StringPiece match;
    if (!pattern.Match({text.data(), text.size()}, from, text.size(), RE2::UNANCHORED, &match, 1)) {
      return std::nullopt;
    }
    return std::string_view(match.data(), match.size());
  }

  // Without what line tables would add, so that both runs of a unit give the same words.
  std::string Line(size_t offset) const {
    const llvm::StringRef line = text_.substr(text_.rfind('\n', offset) + 1);
    return line.split('\n')
        .first.split(", !")
        .first.split(" !dbg")
        .first.trim()
        .take_front(200)
        .str();
  }

  const Listing& listing() {
    if (!listing_) listing_.emplace(text_, syntax_);
    return *listing_;
  }

  // For each function, a covered kernel that reaches it.
  const llvm::DenseMap<const Listing::Function*, llvm::StringRef>& kernels() {
    if (kernels_) return *kernels_;
    kernels_.emplace();
    for (const Listing::Function& kernel : listing().functions()) {
      if (!kernel.is_kernel || !filter_.Covers(kernel.name)) continue;
      for (const auto* function : listing().Reach(kernel))
        kernels_->try_emplace(function, kernel.name);
    }
    return *kernels_;
  }

  const Rule& rule_;
  const KernelFilter filter_;
  std::string_view text_;
  Syntax syntax_;
  llvm::function_ref<mlir::Location(size_t)> locate_;
  Locator& locator_;
  std::optional<Listing> listing_;
  std::optional<llvm::DenseMap<const Listing::Function*, llvm::StringRef>> kernels_;
};

}  // namespace

void CheckTextRules(const Rule& rule, std::string_view text, Syntax syntax,
                    llvm::function_ref<mlir::Location(size_t)> locate, Locator& locator) {
  TextChecker checker(rule, text, syntax, locate, locator);
  for (const std::string& pattern : rule.hook->deny_text()) checker.Deny(pattern);
  for (const std::string& pattern : rule.hook->require_text()) checker.Require(pattern);
}

}  // namespace kiln
