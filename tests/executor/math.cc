// Arithmetic instructions, from the PTX manual and AMD's instruction set references. The first word
// of an intrinsic's name says what it computes, and the other words say how it rounds.
#include <bit>
#include <cmath>
#include <functional>

#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringExtras.h"
#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

using llvm::APFloat;
using llvm::APInt;
using llvm::RoundingMode;

// One scalar instruction.
struct Operation {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::Type* type;
  Values arguments;

  llvm::StringRef name() const { return words[0]; }
  bool Has(llvm::StringRef word) const { return llvm::is_contained(words, word); }
  RoundingMode rounding() const {
    return Has("rz")   ? RoundingMode::TowardZero
           : Has("rm") ? RoundingMode::TowardNegative
           : Has("rp") ? RoundingMode::TowardPositive
                       : RoundingMode::NearestTiesToEven;
  }
  double Number(size_t index) const { return ToDouble(arguments[index]); }
  uint64_t Integer(size_t index) const { return ToInteger(arguments[index]); }
  Value Result(const APFloat& value) const { return llvm::ConstantFP::get(type, value); }
};

Value FlushDenormal(Value value) {
  if (!value->getType()->isFloatingPointTy() || !ToFloat(value).isDenormal()) return value;
  return llvm::ConstantFP::getZero(value->getType(), ToFloat(value).isNegative());
}

Value Function(const Operation& op) {
  using Unary = double (*)(double);
  static const std::map<llvm::StringRef, Unary> functions = {
      {"sqrt", std::sqrt},
      {"exp", std::exp},
      {"exp2", std::exp2},
      {"ex2", std::exp2},
      {"log", std::log},
      {"log2", std::log2},
      {"lg2", std::log2},
      {"log10", std::log10},
      {"sin", std::sin},
      {"cos", std::cos},
      {"tanh", std::tanh},
      {"floor", std::floor},
      {"ceil", std::ceil},
      {"trunc", std::trunc},
      {"round", std::nearbyint},
      {"rint", std::nearbyint},
      {"roundeven", std::nearbyint},
      {"fabs", std::fabs},
      {"rcp", [](double x) { return 1 / x; }},
      {"rsq", [](double x) { return 1 / std::sqrt(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"saturate", [](double x) { return std::fmin(std::fmax(x, 0), 1); }}};
  const auto found = functions.find(op.name());
  if (found == functions.end()) return nullptr;
  // The hardware's approximate root can be one unit off. Rounding toward zero here lets a test
  // tell it from the exact root.
  const bool is_inexact = op.name() == "sqrt" && op.Has("approx");
  return FromDouble(op.type, found->second(op.Number(0)),
                    is_inexact ? RoundingMode::TowardZero : op.rounding());
}

Value Arithmetic(const Operation& op) {
  if (op.arguments.size() < 2 || !op.arguments[0]->getType()->isFloatingPointTy()) return nullptr;
  if (op.name() == "fmax") return FromDouble(op.type, std::fmax(op.Number(0), op.Number(1)));
  if (op.name() == "fmin") return FromDouble(op.type, std::fmin(op.Number(0), op.Number(1)));
  if (op.name() == "fmed3") {
    const double low = std::fmin(op.Number(0), op.Number(1));
    return FromDouble(
        op.type, std::fmax(low, std::fmin(std::fmax(op.Number(0), op.Number(1)), op.Number(2))));
  }
  APFloat value = ToFloat(op.arguments[0]);
  const auto operand = [&](size_t index) { return ToFloat(op.arguments[index]); };
  if (op.name() == "add") {
    value.add(operand(1), op.rounding());
  } else if (op.name() == "sub") {
    value.subtract(operand(1), op.rounding());
  } else if (op.name() == "mul") {
    value.multiply(operand(1), op.rounding());
  } else if (op.name() == "div") {
    value.divide(operand(1), op.Has("approx") ? RoundingMode::TowardZero : op.rounding());
  } else if (op.name() == "fma") {
    value.fusedMultiplyAdd(operand(1), operand(2), op.rounding());
  } else {
    return nullptr;
  }
  return op.Result(value);
}

Value Conversion(const Operation& op) {
  if (op.name() == "lohi")
    return FromDouble(op.type, std::bit_cast<double>(op.Integer(0) | op.Integer(1) << 32));
  if (op.name() == "d2i" && (op.Has("hi") || op.Has("lo"))) {
    return FromInteger(op.type, ToFloat(op.arguments[0]).bitcastToAPInt().getZExtValue() >>
                                    (op.Has("hi") ? 32 : 0));
  }
  if (op.name() == "d2f") return FromDouble(op.type, op.Number(0), op.rounding());
  const auto [from, to] = op.name().split('2');
  const std::array integers = {"i", "ui", "ll", "ull"};
  if (llvm::is_contained(integers, to)) {
    llvm::APSInt value(op.type->getIntegerBitWidth(), /*isUnsigned=*/to.starts_with("u"));
    bool exact = false;
    ToFloat(op.arguments[0]).convertToInteger(value, op.rounding(), &exact);
    return llvm::ConstantInt::get(op.type, value);
  }
  if (!llvm::is_contained(integers, from)) return nullptr;
  APFloat value(op.type->getFltSemantics());
  value.convertFromAPInt(op.arguments[0]->getUniqueInteger(), !from.starts_with("u"),
                         op.rounding());
  return op.Result(value);
}

Value NvidiaOnly(const Operation& op) {
  if (op.name() != "mulhi") return nullptr;
  const APInt& a = op.arguments[0]->getUniqueInteger();
  const APInt& b = op.arguments[1]->getUniqueInteger();
  return llvm::ConstantInt::get(op.type, op.words[1].starts_with("u")
                                             ? llvm::APIntOps::mulhu(a, b)
                                             : llvm::APIntOps::mulhs(a, b));
}

Value AmdOnly(const Operation& op) {
  if (op.name() == "log") return FromDouble(op.type, std::log2(op.Number(0)));
  if (op.name() == "sin" || op.name() == "cos") {
    const double angle = 2 * M_PI * op.Number(0);
    return FromDouble(op.type, op.name() == "sin" ? std::sin(angle) : std::cos(angle));
  }
  if (op.name() == "class")
    return FromInteger(op.type, (ToFloat(op.arguments[0]).classify() & op.Integer(1)) != 0 ? 1 : 0);
  // v_trig_preop gives some bits of 2/pi, to reduce a huge argument of sine. The cases reach it
  // only with infinities and NaN, where its result does not matter.
  if (op.name() == "trig" && !std::isfinite(op.Number(0))) return FromDouble(op.type, 0);
  if (op.name() != "frexp") return nullptr;
  int exponent = 0;
  const double mantissa = std::frexp(op.Number(0), &exponent);
  return op.Has("mant") ? FromDouble(op.type, mantissa)
                        : FromInteger(op.type, std::isfinite(mantissa) ? exponent : 0);
}

// libdevice reduces huge arguments of sine with arithmetic on two words, in inline assembly.
Value DoubleWord(llvm::StringRef assembly, llvm::Type* type, Arguments arguments) {
  const unsigned width = arguments[0]->getType()->getIntegerBitWidth();
  const auto word = [&](size_t index) {
    return APInt(2 * width, index < arguments.size() ? ToInteger(arguments[index]) : 0);
  };
  APInt result = word(0) * word(1) + word(2);
  if (arguments.size() == 4) {
    const APInt a = word(0) | word(1) << width;
    const APInt b = word(2) | word(3) << width;
    result = assembly.contains("sub.cc") ? a - b : a + b;
  }
  const auto half = [&](unsigned start) {
    return llvm::ConstantInt::get(type->getContext(), result.extractBits(width, start));
  };
  return FromMembers(type, {half(0), half(width)});
}

}  // namespace

bool CallMath(Call& call) {
  llvm::StringRef name = call.name;
  if (call.site.isInlineAsm() && name.contains(".cc.u32")) {
    return call.ForEach(
        [&](const Call::Lane& lane) { return DoubleWord(name, call.type(), lane.arguments); });
  }
  if (call.site.isInlineAsm() && name.contains("setp.equ.f64")) {
    return call.ForEach([](const Call::Lane& lane) {
      return lane.arguments
          [std::islessgreater(ToDouble(lane.arguments[0]), ToDouble(lane.arguments[1])) ? 3 : 2];
    });
  }
  const bool amd = name.consume_front("llvm.amdgcn.");
  const bool generic = !amd && !name.consume_front("llvm.nvvm.") && name.consume_front("llvm.");
  Operation op;
  llvm::SplitString(name.split(' ').first, op.words, ".");
  // LLVM's constant folder computes its other intrinsics, but gives up on these for some arguments.
  if (generic && !llvm::is_contained({"sqrt", "exp", "exp2", "log", "log2", "log10", "sin", "cos",
                                      "floor", "ceil", "trunc", "rint", "roundeven", "fabs"},
                                     op.name()))
    return false;
  bool known = !call.type()->isVoidTy();
  const auto scalar = [&](llvm::Type* type, Arguments arguments) -> Value {
    op.type = type;
    op.arguments.assign(arguments.begin(), arguments.end());
    if (op.Has("ftz")) llvm::transform(op.arguments, op.arguments.begin(), FlushDenormal);
    for (const auto compute : {amd ? AmdOnly : NvidiaOnly, Function, Arithmetic, Conversion}) {
      if (Value result = compute(op)) return op.Has("ftz") ? FlushDenormal(result) : result;
    }
    known = false;
    return llvm::PoisonValue::get(type);
  };
  for (Call::Lane& lane : call.lanes) {
    if (!known) break;
    lane.result = Elementwise(call.type(), lane.arguments, scalar);
  }
  return known;
}

}  // namespace kiln::executor
