#include "tests/executor/number_formats.h"

#include <cmath>

namespace kiln::executor {

using llvm::APFloat;
using llvm::APInt;

NumberFormat::NumberFormat(const Call& call, llvm::StringRef name) {
  if ((name.starts_with("s") || name.starts_with("i")) && !name.substr(1).getAsInteger(10, bits))
    return;
  const bool own = call.block.chip == "gfx942";
  const std::map<llvm::StringRef, const llvm::fltSemantics*> floats = {
      {"f16", &APFloat::IEEEhalf()},
      {"bf16", &APFloat::BFloat()},
      {"f32", &APFloat::IEEEsingle()},
      {"tf32", &APFloat::IEEEsingle()},
      {"e4m3", &APFloat::Float8E4M3FN()},
      {"e5m2", &APFloat::Float8E5M2()},
      {"fp8", own ? &APFloat::Float8E4M3FNUZ() : &APFloat::Float8E4M3FN()},
      {"bf8", own ? &APFloat::Float8E5M2FNUZ() : &APFloat::Float8E5M2()},
      {"fp6", &APFloat::Float6E2M3FN()},
      {"bf6", &APFloat::Float6E3M2FN()},
      {"fp4", &APFloat::Float4E2M1FN()}};
  if (!floats.contains(name)) Fail("the executor lacks the format " + name);
  semantics = floats.at(name);
  bits = APFloat::semanticsSizeInBits(*semantics);
}

double NumberFormat::Read(const APInt& code) const {
  return semantics != nullptr ? APFloat(*semantics, code).convertToDouble()
                              : static_cast<double>(code.getSExtValue());
}

APInt NumberFormat::Write(double number, llvm::RoundingMode mode) const {
  if (semantics == nullptr) return APInt(64, static_cast<int64_t>(number)).trunc(bits);
  if (std::isnan(number) && !APFloat::semanticsHasNaN(*semantics)) return {bits, 0};
  APFloat value(number);
  bool inexact = false;
  value.convert(*semantics, mode, &inexact);
  return value.bitcastToAPInt();
}

double ReadScale(uint64_t code) {
  return code == 0xFF ? NAN : std::ldexp(1, static_cast<int>(code) - 127);
}

std::vector<APInt> Unpack(const Call& call, Arguments registers, unsigned bits) {
  std::vector<APInt> elements;
  for (Value value : registers) {
    const APInt all = ToBits(value, call.block.layout);
    for (unsigned at = 0; at + bits <= all.getBitWidth(); at += bits)
      elements.push_back(all.extractBits(bits, at));
  }
  return elements;
}

Value Pack(const Call& call, unsigned bits, llvm::function_ref<APInt(unsigned)> element) {
  std::vector<uint8_t> bytes(call.block.layout.getTypeStoreSize(call.type()));
  APInt all(8 * bytes.size(), 0);
  for (unsigned i = 0; i < all.getBitWidth() / bits; ++i) all.insertBits(element(i), i * bits);
  llvm::StoreIntToMemory(all, bytes.data(), bytes.size());
  return Decode(call.type(), bytes.data(), call.block.layout);
}

}  // namespace kiln::executor
