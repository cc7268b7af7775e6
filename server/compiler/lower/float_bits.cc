#include "server/compiler/lower/float_bits.h"

#include <cmath>

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
using mlir::Type;
using mlir::Value;

// The layout of an f32.
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;

// Builds arithmetic on the bits of an f32, or of each f32 in a vector.
class Bits {
 public:
  // The values have the shape of `model`.
  Bits(Builder& builder, Value model)
      : builder_(builder),
        words_(WithElement(model.getType(), builder.getI32Type())),
        floats_(WithElement(model.getType(), builder.getF32Type())) {}

  Value Word(int64_t value) const { return IntegerConstant(builder_, words_, value); }
  Value PowerOfTwo(int exponent) const {
    return FloatConstant(builder_, floats_, llvm::APFloat(std::ldexp(1.0F, exponent)));
  }

  // The bits of a float of at most 32 bits, as an i32.
  Value Of(Value number) const {
    const Type integer =
        builder_.getIntegerType(mlir::getElementTypeOrSelf(number).getIntOrFloatBitWidth());
    return Resize(builder_,
                  arith::BitcastOp::create(builder_, WithElement(words_, integer), number),
                  builder_.getI32Type());
  }
  Value AsF32(Value word) const { return arith::BitcastOp::create(builder_, floats_, word); }

  template <typename Op>
  Value Apply(Value word, int64_t operand) const {
    return Op::create(builder_, word, Word(operand));
  }
  Value IsBelow(Value word, int64_t limit) const {
    return arith::CmpIOp::create(builder_, arith::CmpIPredicate::ult, word, Word(limit));
  }

 private:
  Builder& builder_;
  Type words_;
  Type floats_;
};

// A format of 4 or 6 bits. These have denormals, but no infinity and no NaN.
struct NarrowFormat {
  explicit NarrowFormat(Type type) {
    const llvm::fltSemantics& semantics =
        llvm::cast<mlir::FloatType>(mlir::getElementTypeOrSelf(type)).getFloatSemantics();
    sign_bit = static_cast<int>(llvm::APFloat::semanticsSizeInBits(semantics)) - 1;
    mantissa_bits = static_cast<int>(llvm::APFloat::semanticsPrecision(semantics)) - 1;
    min_exponent = llvm::APFloat::semanticsMinExponent(semantics);
  }

  // How many more bits of mantissa an f32 has.
  int shift() const { return kMantissaBits - mantissa_bits; }
  // What a normal number's bits differ by from an f32's, once they are shifted into place.
  int64_t bias_difference() const { return (kExponentBias + min_exponent - 1) << kMantissaBits; }

  int sign_bit;
  int mantissa_bits;
  int min_exponent;
};

}  // namespace

bool IsScale(Type type) {
  return llvm::isa<mlir::Float8E8M0FNUType>(mlir::getElementTypeOrSelf(type));
}

Value WidenNarrowFloat(Builder& builder, Value narrow) {
  const NarrowFormat format(narrow.getType());
  const Bits bits(builder, narrow);
  const Value code = bits.Of(narrow);
  const Value magnitude = bits.Apply<arith::AndIOp>(code, (1 << format.sign_bit) - 1);
  const Value normal = bits.Apply<arith::AddIOp>(
      bits.Apply<arith::ShLIOp>(magnitude, format.shift()), format.bias_difference());
  const Value step = bits.PowerOfTwo(format.min_exponent - format.mantissa_bits);
  const Value denormal = bits.Of(arith::MulFOp::create(
      builder, arith::UIToFPOp::create(builder, step.getType(), magnitude), step));
  const Value size = arith::SelectOp::create(
      builder, bits.IsBelow(magnitude, 1 << format.mantissa_bits), denormal, normal);
  const Value sign =
      bits.Apply<arith::ShLIOp>(bits.Apply<arith::ShRUIOp>(code, format.sign_bit), 31);
  return bits.AsF32(arith::OrIOp::create(builder, sign, size));
}

Value RoundToNarrowFloat(Builder& builder, Value wide, Type type) {
  const NarrowFormat format(type);
  const Bits bits(builder, wide);
  const Value word = bits.Of(wide);
  const Value magnitude = bits.Apply<arith::AndIOp>(word, std::numeric_limits<int32_t>::max());
  const Value rebiased = bits.Apply<arith::SubIOp>(magnitude, format.bias_difference());
  const Value odd =
      bits.Apply<arith::AndIOp>(bits.Apply<arith::ShRUIOp>(rebiased, format.shift()), 1);
  const Value nudged = bits.Apply<arith::AddIOp>(arith::AddIOp::create(builder, rebiased, odd),
                                                 (1 << (format.shift() - 1)) - 1);
  const Value normal = bits.Apply<arith::MinUIOp>(
      bits.Apply<arith::ShRUIOp>(nudged, format.shift()), (1 << format.sign_bit) - 1);
  // A denormal's code is its number of steps from zero.
  const Value steps = arith::MulFOp::create(
      builder, bits.AsF32(magnitude), bits.PowerOfTwo(format.mantissa_bits - format.min_exponent));
  const Value denormal = arith::FPToUIOp::create(builder, word.getType(),
                                                 mlir::math::RoundEvenOp::create(builder, steps));
  const Value size = arith::SelectOp::create(
      builder, bits.IsBelow(magnitude, (kExponentBias + format.min_exponent) << kMantissaBits),
      denormal, normal);
  const Value sign =
      bits.Apply<arith::ShLIOp>(bits.Apply<arith::ShRUIOp>(word, 31), format.sign_bit);
  const Value code = Resize(builder, arith::OrIOp::create(builder, sign, size),
                            builder.getIntegerType(format.sign_bit + 1));
  return arith::BitcastOp::create(builder, type, code);
}

Value WidenScale(Builder& builder, Value scale) {
  const Bits bits(builder, scale);
  const Value exponent =
      IsScale(scale.getType())
          ? bits.Of(scale)
          : bits.Apply<arith::AndIOp>(
                bits.Apply<arith::ShRUIOp>(bits.Of(Resize(builder, scale, builder.getF32Type())),
                                           kMantissaBits),
                0xFF);
  // The least code is 2^-127 and the greatest is NaN. As an f32, each has the top bit of the
  // mantissa set.
  const Value is_plain = bits.IsBelow(bits.Apply<arith::SubIOp>(exponent, 1), 0xFE);
  const Value mantissa =
      arith::SelectOp::create(builder, is_plain, bits.Word(0), bits.Word(1 << (kMantissaBits - 1)));
  return bits.AsF32(
      arith::OrIOp::create(builder, bits.Apply<arith::ShLIOp>(exponent, kMantissaBits), mantissa));
}

}  // namespace kiln
