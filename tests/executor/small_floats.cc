// The instructions that convert floats of 8 bits and fewer, from the PTX manual, AMD's instruction
// set references, and for gfx1250 the tests of AMD's Composable Kernel library.
#include <cmath>

#include "llvm/ADT/StringExtras.h"
#include "tests/executor/number_formats.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;
using llvm::APInt;

// NVIDIA converts pairs, with the first operand in the upper byte. It saturates.
Value ConvertOnNvidia(const Call& call, const Lane& lane) {
  const NumberFormat small = NumberFormat(call, call.name.contains("e4m3") ? "e4m3" : "e5m2");
  if (!call.type()->isIntegerTy()) {
    return Pack(call, 16, [&](unsigned i) {
      return NumberFormat(call, "f16").Write(small.Read(Unpack(call, lane.arguments[0], 8)[i]));
    });
  }
  const double largest = llvm::APFloat::getLargest(*small.semantics).convertToDouble();
  return Pack(call, 8, [&](unsigned i) {
    return small.Write(std::clamp(ToDouble(lane.arguments[1 - i]), -largest, largest));
  });
}

// One of AMD's conversions, whose names end with the formats of the result and of the source.
class AmdConversion {
 public:
  AmdConversion(Call& call, const Lane& lane, llvm::StringRef to, llvm::StringRef from)
      : call_(call),
        lane_(lane),
        operands_(lane.arguments),
        to_(NumberFormat(call, to)),
        from_(NumberFormat(call, from)) {}

  // `kind` is the rest of the name. Returns null for one that the executor lacks.
  Value Run(llvm::StringRef kind) const {
    const bool widens = to_.bits > from_.bits;
    if (kind.empty() || (kind == "pk" && widens)) return Widen(Position(), 1);
    if (kind == "pk") return Narrow(operands_.take_front(2), operands_[2], 1);
    if (kind == "sr") return RoundStochastically();
    if (kind == "scale.pk8" || kind == "scale.pk16") return Widen(0, ScaleFromLanes());
    if (kind != "scalef32.pk") return nullptr;
    // Only the exponent of this scale counts.
    const double scale = ReadScale(
        ToFloat(operands_.take_back(2)[0]).bitcastToAPInt().extractBitsAsZExtValue(8, 23));
    return widens ? Widen(Position(), scale)
                  : Narrow(operands_.drop_front().drop_back(2), operands_[0], scale);
  }

 private:
  // The last operand says which element or pair of a word to read or to write.
  uint64_t Position() const { return ToInteger(operands_.back()); }

  Value Widen(uint64_t position, double scale) const {
    const std::vector<APInt> codes = Unpack(call_, operands_[0], from_.bits);
    const uint64_t count = call_.type()->getPrimitiveSizeInBits() / to_.bits;
    return Pack(call_, to_.bits, [&](unsigned i) {
      return to_.Write(from_.Read(codes.at(position * count + i)) * scale);
    });
  }

  // Puts `codes` into their place in the word `old`.
  Value Insert(llvm::ArrayRef<APInt> codes, Value old) const {
    std::vector<APInt> word = Unpack(call_, old, to_.bits);
    for (const auto [i, code] : llvm::enumerate(codes))
      word.at(Position() * codes.size() + i) = code;
    return Pack(call_, to_.bits, [&](unsigned i) { return word[i]; });
  }

  Value Narrow(Arguments sources, Value old, double scale) const {
    std::vector<APInt> codes = Unpack(call_, sources, from_.bits);
    for (APInt& code : codes) code = to_.Write(from_.Read(code) / scale);
    return Insert(codes, old);
  }

  // The second operand is added, as a fraction of the result's last place, before truncating.
  Value RoundStochastically() const {
    const double number = ToDouble(operands_[0]);
    APInt code = to_.Write(number, llvm::RoundingMode::TowardZero);
    const APInt away = to_.Write(number, number < 0 ? llvm::RoundingMode::TowardNegative
                                                    : llvm::RoundingMode::TowardPositive);
    const double fraction = (number - to_.Read(code)) / (to_.Read(away) - to_.Read(code));
    if (fraction + std::ldexp(ToInteger(operands_[1]), -32) >= 1) code = away;
    return Insert(code, operands_[2]);
  }

  // Both halves of the wave read their scales from the half that the selector's lowest bit names.
  // Its other bits pick the byte for each half.
  double ScaleFromLanes() const {
    const uint64_t selector = Position();
    const auto bit = [&](unsigned number) { return selector >> number & 1; };
    const uint64_t half = lane_.number / 16;
    const bool is_byte = from_.bits == 8;
    if (selector >= (is_byte ? 12 : 8)) Fail("the scale selector is reserved");
    const uint64_t byte = is_byte       ? 2 * bit(1) + (bit(3) != 0 ? half : bit(2))
                          : bit(2) != 0 ? bit(1) + 2 * half
                                        : 2 * bit(1) + half;
    Value scales = call_.lane(16 * bit(0) + lane_.number % 16).arguments[1];
    return ReadScale(Unpack(call_, scales, 8)[byte].getZExtValue());
  }

  Call& call_;
  const Lane& lane_;
  const Arguments operands_;
  const NumberFormat to_;
  const NumberFormat from_;
};

}  // namespace

bool CallSmallFloat(Call& call) {
  llvm::StringRef name = call.name;
  if (name.starts_with("llvm.nvvm.") && (name.contains("e4m3x2") || name.contains("e5m2x2")))
    return call.ForEach([&](const Lane& lane) { return ConvertOnNvidia(call, lane); });
  if (!name.consume_front("llvm.amdgcn.cvt.")) return false;
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(name, words, ".");
  const auto is_small = [](llvm::StringRef word) {
    return llvm::is_contained({"fp8", "bf8", "fp6", "bf6", "fp4"}, word);
  };
  if (words.size() < 2 || llvm::none_of(words, is_small)) return false;
  const std::string kind = llvm::join(llvm::ArrayRef(words).drop_back(2), ".");
  return call.ForEach([&](const Lane& lane) {
    Value result = AmdConversion(call, lane, words[words.size() - 2], words.back()).Run(kind);
    if (result == nullptr) Fail("the executor lacks this conversion");
    return result;
  });
}

}  // namespace kiln::executor
