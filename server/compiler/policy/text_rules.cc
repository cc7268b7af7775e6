#include <optional>

#include "server/compiler/policy/rules.h"

namespace kiln {
namespace {

class TextChecker {
 public:
  TextChecker(const Rule& rule, StageText& stage, Locator& locator)
      : rule_(rule),
        filter_(rule),
        stage_(stage),
        listing_(stage.listing()),
        text_(listing_.text()),
        locator_(locator) {
    for (const Listing::Function& function : listing_.functions())
      by_name_[function.name].push_back(&function);
  }

  // Reports one violation for each function whose text matches the pattern.
  void Deny(const std::string& source) {
    const auto pattern = CompilePattern("(?m)" + source);
    bool reported_outside = false;
    for (size_t from = 0; from < text_.size();) {
      const std::optional<std::string_view> match = Find(*pattern, text_, from);
      if (!match) return;
      const size_t offset = match->data() - text_.data();
      const Listing::Function* function = listing_.At(text_.data() + offset);
      const std::string finding =
          "contains `" + Line(offset) + "`, which matches \"" + source + "\"";
      if (function == nullptr) {
        if (filter_.CoversAll() && !std::exchange(reported_outside, true)) {
          EmitViolation(rule_, "deny_text", stage_.Locate(offset), "the module", finding);
        }
        from = std::min(text_.find('\n', offset), text_.size()) + 1;
        continue;
      }
      const llvm::StringRef kernel = kernels().lookup(function);
      if (filter_.CoversAll() || !kernel.empty() || HasUnknownCallers(*function)) {
        EmitViolation(rule_, "deny_text", stage_.Locate(offset), Subject(function->name, kernel),
                      finding);
      }
      from = function->text.data() + function->text.size() - text_.data();
    }
  }

  // Requires a match anywhere in the text. If the rule has a kernel filter, each covered kernel
  // must instead have a match in itself or in a function that it reaches.
  void Require(const std::string& source) {
    const auto pattern = CompilePattern("(?m)" + source);
    const std::string finding = "has no text that matches \"" + source + "\"";
    if (filter_.CoversAll()) {
      if (!Find(*pattern, text_, 0)) {
        EmitViolation(rule_, "require_text", locator_.OfSymbol(""), "the module", finding);
      }
      return;
    }
    for (const Listing::Function& kernel : listing_.functions()) {
      if (kernel.is_kernel && filter_.Covers(kernel.name) &&
          llvm::none_of(Reach(kernel), [&](const Listing::Function* function) {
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

  // Returns the line at `offset`, without its debug metadata. The message must be the same when the
  // unit is compiled again with line tables, so that the two can be matched.
  std::string Line(size_t offset) const {
    const llvm::StringRef line = text_.substr(text_.rfind('\n', offset) + 1);
    return line.split('\n')
        .first.split(", !")
        .first.split(" !dbg")
        .first.trim()
        .take_front(200)
        .str();
  }

  // Returns the functions that `kernel` reaches. For a kernel that is not in the IR, that is only
  // the kernel itself.
  std::vector<const Listing::Function*> Reach(const Listing::Function& kernel) {
    const std::optional<std::vector<std::string>> names = stage_.Reach(kernel.name);
    if (!names) return {&kernel};
    std::vector<const Listing::Function*> reached;
    for (const std::string& name : *names) llvm::append_range(reached, by_name_.lookup(name));
    return reached;
  }

  // Returns whether the IR cannot tell which kernels run this function, because a hook or inline
  // assembly wrote its header. Any covered kernel is then assumed to run it. The exception is a
  // uniquely named kernel in assembly that has no IR at all, which is taken at its word.
  bool HasUnknownCallers(const Listing::Function& function) {
    if (kernels().empty()) return false;
    if (by_name_[function.name].size() > 1) return true;
    return !stage_.IsInIr(function.name) &&
           (!function.is_kernel || stage_.IsInIr(listing_.functions().front().name));
  }

  // Maps each function to a covered kernel that reaches it.
  const llvm::DenseMap<const Listing::Function*, llvm::StringRef>& kernels() {
    if (kernels_) return *kernels_;
    kernels_.emplace();
    for (const Listing::Function& kernel : listing_.functions()) {
      if (!kernel.is_kernel || !filter_.Covers(kernel.name)) continue;
      for (const auto* function : Reach(kernel)) kernels_->try_emplace(function, kernel.name);
    }
    return *kernels_;
  }

  const Rule& rule_;
  const KernelFilter filter_;
  StageText& stage_;
  const Listing& listing_;
  std::string_view text_;
  Locator& locator_;
  llvm::StringMap<llvm::SmallVector<const Listing::Function*, 1>> by_name_;
  std::optional<llvm::DenseMap<const Listing::Function*, llvm::StringRef>> kernels_;
};

}  // namespace

void CheckTextRules(const Rule& rule, StageText& text, Locator& locator) {
  TextChecker checker(rule, text, locator);
  for (const std::string& pattern : rule.hook->deny_text()) checker.Deny(pattern);
  for (const std::string& pattern : rule.hook->require_text()) checker.Require(pattern);
}

}  // namespace kiln
