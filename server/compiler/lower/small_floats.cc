// Floats that the libraries or the chip cannot compute in.
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/float_bits.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
using mlir::Type;
using mlir::Value;

bool IsTiny(Type type) {
  const auto element = llvm::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(type));
  return element && element.getIntOrFloatBitWidth() <= 8;
}

bool IsTinyOrBf16(Type type) { return IsTiny(type) || mlir::getElementTypeOrSelf(type).isBF16(); }

bool IsNarrow(Type type) {
  return IsTiny(type) && mlir::getElementTypeOrSelf(type).getIntOrFloatBitWidth() < 8;
}

// Rounds an f64 to an f32 whose last bit is set if anything was lost. Rounding that again, to
// a much smaller type, gives what rounding once would.
Value RoundToOdd(Builder& builder, Value wide) {
  using Predicate = arith::CmpFPredicate;
  const Value nearest = Resize(builder, wide, builder.getF32Type());
  const Value kept =
      mlir::math::AbsFOp::create(builder, Resize(builder, nearest, builder.getF64Type()));
  const Value exact = mlir::math::AbsFOp::create(builder, wide);
  const auto bit = [&](Predicate predicate) {
    return Resize(builder, arith::CmpFOp::create(builder, predicate, kept, exact),
                  builder.getI32Type());
  };
  Value bits =
      arith::BitcastOp::create(builder, WithElement(wide.getType(), builder.getI32Type()), nearest);
  bits = arith::SubIOp::create(builder, bits, bit(Predicate::OGT));
  bits = arith::OrIOp::create(builder, bits, bit(Predicate::ONE));
  return arith::BitcastOp::create(builder, nearest.getType(), bits);
}

Value ConvertThroughF32(Builder& builder, mlir::Operation* conversion) {
  const Value from = conversion->getOperand(0);
  const Value middle = mlir::getElementTypeOrSelf(from).isF64()
                           ? RoundToOdd(builder, from)
                           : Resize(builder, from, builder.getF32Type());
  return Resize(builder, middle, mlir::getElementTypeOrSelf(conversion->getResult(0)));
}

// arith.scaling_extf multiplies and arith.scaling_truncf divides. Both work in at least f32, which
// holds every scale.
void ExpandScaling(mlir::Operation* op) {
  const bool widens = llvm::isa<arith::ScalingExtFOp>(op);
  if (!widens && !llvm::isa<arith::ScalingTruncFOp>(op)) return;
  Flatten(op);
  Replace(op, [&](Builder& builder) {
    const Type result = mlir::getElementTypeOrSelf(op->getResult(0));
    Type wide = widens ? result : mlir::getElementTypeOrSelf(op->getOperand(0));
    if (wide.getIntOrFloatBitWidth() < 32) wide = builder.getF32Type();
    const Value number = Resize(builder, op->getOperand(0), wide);
    const Value scale = Resize(builder, WidenScale(builder, op->getOperand(1)), wide);
    return Resize(builder,
                  widens ? Value(arith::MulFOp::create(builder, number, scale))
                         : Value(arith::DivFOp::create(builder, number, scale)),
                  result);
  });
}

// Does the conversions from and to f32 that neither vendor's lowering has.
void ConvertByBits(mlir::Operation* op) {
  if (!llvm::isa<arith::ExtFOp, arith::TruncFOp>(op)) return;
  const Value from = op->getOperand(0);
  const Type to = op->getResult(0).getType();
  if (IsScale(from.getType())) {
    Replace(op, [&](Builder& builder) { return WidenScale(builder, from); });
  } else if (IsNarrow(from.getType())) {
    Replace(op, [&](Builder& builder) { return WidenNarrowFloat(builder, from); });
  } else if (IsNarrow(to)) {
    Replace(op, [&](Builder& builder) { return RoundToNarrowFloat(builder, from, to); });
  }
}

void ComputeInF32(mlir::Operation* op, bool (*is_small)(Type)) {
  ChangeWidths(op, [&](Type element) {
    return is_small(element) ? mlir::Float32Type::get(op->getContext()) : element;
  });
}

}  // namespace

bool PromoteSmallFloats(gpu::GPUModuleOp module) {
  module.walk(ExpandScaling);
  std::vector<mlir::Operation*> tiny;
  module.walk([&](mlir::Operation* op) {
    const bool is_math = llvm::isa<mlir::math::MathDialect>(op->getDialect());
    if (is_math && !IsTiny(op->getOperand(0).getType())) return ComputeInF32(op, IsTinyOrBf16);
    if ((is_math || llvm::isa<arith::ArithDialect>(op->getDialect())) &&
        (llvm::any_of(op->getOperandTypes(), IsTiny) ||
         llvm::any_of(op->getResultTypes(), IsTiny))) {
      tiny.push_back(op);
    }
  });
  for (mlir::Operation* op : tiny) {
    if (llvm::isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op)) continue;
    Flatten(op);
    if (llvm::isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      Replace(op, [&](Builder& builder) { return ConvertThroughF32(builder, op); });
    } else {
      ComputeInF32(op, IsTiny);
    }
  }
  if (tiny.empty()) return false;
  module.walk(ConvertByBits);
  return true;
}

}  // namespace kiln
