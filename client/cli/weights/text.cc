#include <re2/re2.h>
#include <strings.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/weights/weight.h"

namespace kiln::cli {
namespace {

constexpr size_t kAlignmentDigits = 8;
// How far from a constant its type is looked for.
constexpr size_t kTypeReach = 512;
constexpr size_t kBlockBytes = 1 << 20;
constexpr std::string_view kDenseOpening = "dense<\"0x";

struct DigitKinds {
  bool all_hexadecimal;
  bool has_lower_case;
};

// Has no branches, so that the compiler vectorizes it.
DigitKinds Classify(std::string_view digits) {
  uint8_t invalid = 0;
  uint8_t lower = 0;
  for (const char c : digits) {
    const auto within = [c](char first, uint8_t count) -> uint8_t {
      return static_cast<uint8_t>(c - first) < count;
    };
    lower |= within('a', 6);
    invalid |= (within('0', 10) | within('A', 6) | within('a', 6)) ^ 1;
  }
  return {invalid == 0, lower != 0};
}

// Whether `digits` are those of a whole tensor of the type that is written around them, and not
// all elements are equal, in which case MLIR would print only one.
bool FillsItsType(std::string_view before, std::string_view digits, std::string_view after) {
  static const std::string shape = R"(((?:\d+x)+)(?:[su]?i|b?f)(8|16|32|64)(?:E\d\w+)?)";
  static const RE2 type_after(R"(\A\s*:\s*tensor<)" + shape + ">", RE2::Latin1);
  static const RE2 global_before(
      R"(memref\.global\s[^\n=]*:\s*memref<)" + shape + R"((?:,\s*\d+)?>\s*=\s*\z)", RE2::Latin1);
  before.remove_prefix(before.size() - std::min(before.size(), kTypeReach));
  std::string sizes;
  size_t bits = 0;
  if (!RE2::PartialMatch(std::string(before), global_before, &sizes, &bits) &&
      !RE2::PartialMatch(std::string(after.substr(0, kTypeReach)), type_after, &sizes, &bits)) {
    return false;
  }
  const size_t element = bits / 4;
  size_t expected = element;
  for (const absl::string_view word : absl::StrSplit(sizes, 'x', absl::SkipEmpty())) {
    size_t size = 0;
    if (!absl::SimpleAtoi(word, &size) || __builtin_mul_overflow(expected, size, &expected)) {
      return false;
    }
  }
  return expected == digits.size() &&
         strncasecmp(&digits[0], &digits[element], digits.size() - element) != 0;
}

// Walks MLIR text, and tells strings from comments and from the rest.
class Finder {
 public:
  Finder(const Source& source, bool may_change_case)
      : source_(source), text_(source.text()), may_change_case_(may_change_case) {}

  Abridgement Run() && {
    for (; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (c == '\n' || (c == '\r' && !Follows("\r\n"))) {
        ++line_;
      } else if (c == '/' && Follows("//")) {
        at_ = std::min(text_.find_first_of("\r\n", at_), text_.size()) - 1;
      } else if (c == '{' && Follows("{-#")) {
        in_resources_ = true;
      } else if (c == '#' && Follows("#-}")) {
        in_resources_ = false;
      } else if (c == '"' && !TakeDigits()) {
        SkipString();
      }
    }
    if (copied_ > 0) result_.source += text_.substr(copied_);
    return std::move(result_);
  }

 private:
  bool Follows(std::string_view prefix) const { return text_.substr(at_).starts_with(prefix); }

  void SkipString() {
    for (++at_; at_ < text_.size() && text_[at_] != '"'; ++at_) at_ += text_[at_] == '\\';
  }

  // If the string that starts here is hexadecimal, moves to its end, and notes it if it is a
  // weight.
  bool TakeDigits() {
    if (!Follows("\"0x")) return false;
    const size_t first = at_ + 3;
    size_t end = first;
    bool has_lower_case = false;
    // A block at a time, so that a mapped file is never in memory as a whole.
    while (!text_.substr(end).starts_with('"')) {
      std::string_view block = text_.substr(end, kBlockBytes);
      block = block.substr(0, block.find('"'));
      const DigitKinds kinds = Classify(block);
      if (block.empty() || !kinds.all_hexadecimal) return false;
      has_lower_case |= kinds.has_lower_case;
      end += block.size();
      if (block.size() >= 2 * kMinWeightBytes) source_.Release(block);
    }
    at_ = end;
    if (end - first < 2 * kMinWeightBytes || (has_lower_case && !may_change_case_)) return true;
    const Part digits = {text_.substr(first, end - first),
                         has_lower_case ? Part::kUpperCase : Part::kAsItIs};
    in_resources_ ? TakeBlob(first, end, digits) : TakeDense(first, end, digits);
    return true;
  }

  // A blob starts with its alignment, which stays for the server to check.
  void TakeBlob(size_t first, size_t end, Part digits) {
    if ((end - first) % 2 != 0) return;
    digits.bytes.remove_prefix(kAlignmentDigits);
    Replace(first + kAlignmentDigits, end, WeightTag(result_.weights.size()), {digits});
  }

  void TakeDense(size_t first, size_t end, const Part& digits) {
    if (!text_.substr(0, first).ends_with(kDenseOpening) || !Follows("\">")) return;
    const size_t start = first - kDenseOpening.size();
    if (!FillsItsType(text_.substr(0, start), digits.bytes, text_.substr(end + 2))) return;
    Replace(start, end + 2, DensePlaceholder(result_.weights.size()),
            {{kDenseOpening}, digits, {"\">"}});
  }

  void Replace(size_t start, size_t end, const std::string& placeholder, Content printed) {
    result_.source.append(text_.substr(copied_, start - copied_)).append(placeholder);
    copied_ = end;
    result_.weights.push_back(
        {.placeholder = placeholder, .printed = std::move(printed), .line = line_});
  }

  const Source& source_;
  const std::string_view text_;
  const bool may_change_case_;
  size_t at_ = 0;
  size_t line_ = 1;
  bool in_resources_ = false;
  // How much of the text is in `result_.source`.
  size_t copied_ = 0;
  Abridgement result_;
};

}  // namespace

Abridgement AbridgeText(const Source& source, bool may_change_case) {
  return Finder(source, may_change_case).Run();
}

}  // namespace kiln::cli
