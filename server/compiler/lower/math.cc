// Math, made ready for the vendors' libraries.
#include "mlir/Dialect/Math/IR/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace math = mlir::math;
using mlir::Value;

// The vendors' conversions refuse LLVM's own math operations, since a chip may lack them. Turned
// back into the math dialect, they become calls to the vendor's library.
void RaiseToMath(mlir::Operation* op) {
  llvm::StringRef name = op->getName().getStringRef();
  std::string raised = name == "llvm.frem" ? "arith.remf" : "";
  if (name.consume_front("llvm.intr.")) {
    if (name == "fabs" || name == "pow") raised = name == "pow" ? "math.powf" : "math.absf";
    if (llvm::is_contained({"ceil", "copysign", "cos", "exp", "exp2", "floor", "fma", "log",
                            "log10", "log2", "round", "roundeven", "sin", "sqrt"},
                           name)) {
      raised = ("math." + name).str();
    }
  }
  if (raised.empty()) return;
  mlir::OpBuilder builder(op);
  op->replaceAllUsesWith(builder.create(op->getLoc(), builder.getStringAttr(raised),
                                        op->getOperands(), op->getResultTypes()));
  op->erase();
}

// Tests for an infinity or a normal number by the value's bits, so that flushing denormals cannot
// change the answer.
Value Classify(Builder& builder, mlir::Operation* test) {
  using Predicate = arith::CmpIPredicate;
  const Value x = test->getOperand(0);
  auto element = llvm::cast<mlir::FloatType>(mlir::getElementTypeOrSelf(x));
  const llvm::fltSemantics& format = element.getFloatSemantics();
  const mlir::Type type = WithElement(x.getType(), builder.getIntegerType(element.getWidth()));
  const auto constant = [&](const llvm::APInt& bits) {
    return IntegerConstant(builder, type, bits);
  };
  const Value bits = arith::BitcastOp::create(builder, type, x);
  const Value size = arith::AndIOp::create(
      builder, bits, constant(llvm::APInt::getSignedMaxValue(element.getWidth())));
  const auto compare = [&](Predicate predicate, const llvm::APFloat& limit) -> Value {
    return arith::CmpIOp::create(builder, predicate, size, constant(limit.bitcastToAPInt()));
  };
  if (llvm::isa<math::IsInfOp>(test)) {
    return llvm::APFloat::semanticsHasInf(format)
               ? compare(Predicate::eq, llvm::APFloat::getInf(format))
               : IntegerConstant(builder, test->getResult(0).getType(), 0);
  }
  const Value finite = compare(Predicate::ule, llvm::APFloat::getLargest(format));
  return arith::AndIOp::create(
      builder, finite, compare(Predicate::uge, llvm::APFloat::getSmallestNormalized(format)));
}

// MLIR's own expansion swaps the bounds.
Value Clamp(Builder& builder, math::ClampFOp op) {
  return arith::MinimumFOp::create(
      builder, arith::MaximumFOp::create(builder, op.getValue(), op.getMin(), op.getFastmath()),
      op.getMax(), op.getFastmath());
}

// The libraries take only exponents of 32 bits.
Value PowerByInteger(Builder& builder, Value x, Value n, arith::FastMathFlags flags) {
  if (n.getType().getIntOrFloatBitWidth() > 32) {
    const Value odd = arith::AndIOp::create(builder, n, IntegerConstant(builder, n.getType(), 1));
    if (x.getType().isF64()) {
      const Value magnitude = math::AbsFOp::create(builder, x);
      const Value size = math::PowFOp::create(builder, magnitude,
                                              arith::SIToFPOp::create(builder, x.getType(), n));
      const Value with_sign = math::CopySignOp::create(builder, size, x);
      return arith::SelectOp::create(builder, Resize(builder, odd, builder.getI1Type()), with_sign,
                                     size);
    }
    // Past this, a power of any f32 is 0, 1 or infinite, and only its sign can change.
    constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() - 1;
    n = arith::MinSIOp::create(builder, n, IntegerConstant(builder, n.getType(), kLimit));
    n = arith::MaxSIOp::create(builder, n, IntegerConstant(builder, n.getType(), -kLimit));
    n = arith::OrIOp::create(builder, n, odd);
  }
  return math::FPowIOp::create(builder, x,
                               Resize(builder, n, builder.getI32Type(), /*is_signed=*/true), flags);
}

// Upstream would compute in f32, and so round twice.
Value FuseHalves(Builder& builder, math::FmaOp op) {
  return MapElements(builder, op.getType(), op->getOperands(), [&](mlir::ValueRange elements) {
    return CallIntrinsic(builder, "llvm.fma", elements[0].getType(), elements);
  });
}

// The real part is the lower half of the bits, as it is in memory.
Value CastComplexBits(Builder& builder, mlir::complex::BitcastOp op) {
  namespace complex = mlir::complex;
  const Value from = op.getOperand();
  if (from.getType() == op.getType()) return from;
  const auto to_complex = llvm::dyn_cast<mlir::ComplexType>(op.getType());
  const mlir::Type part =
      (to_complex ? to_complex : llvm::cast<mlir::ComplexType>(from.getType())).getElementType();
  const unsigned width = part.getIntOrFloatBitWidth();
  const mlir::Type half = builder.getIntegerType(width);
  const mlir::Type whole = builder.getIntegerType(2 * width);
  const Value shift = IntegerConstant(builder, whole, width);
  const auto cast = [&](Value value, mlir::Type type) -> Value {
    return arith::BitcastOp::create(builder, type, value);
  };
  if (to_complex) {
    const Value bits = cast(from, whole);
    const Value real = cast(Resize(builder, bits, half), part);
    const Value upper = arith::ShRUIOp::create(builder, bits, shift);
    return complex::CreateOp::create(builder, to_complex, real,
                                     cast(Resize(builder, upper, half), part));
  }
  const Value real = Resize(builder, cast(complex::ReOp::create(builder, from), half), whole);
  const Value imaginary = Resize(builder, cast(complex::ImOp::create(builder, from), half), whole);
  return cast(arith::OrIOp::create(builder, real, arith::ShLIOp::create(builder, imaginary, shift)),
              op.getType());
}

// Upstream lowers many operations only for integers of a fixed width, and for flat vectors.
void SimplifyTypes(mlir::Operation* op, mlir::Type index) {
  const auto fix_width = [&](mlir::Type element) { return element.isIndex() ? index : element; };
  if (llvm::isa<mlir::vector::DeinterleaveOp>(op)) return ChangeWidths(op, fix_width);
  if (!llvm::isa<math::MathDialect>(op->getDialect()) &&
      !llvm::isa<arith::AddUIExtendedOp, arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return;
  ChangeWidths(op, fix_width);
  Flatten(op);
}

void ExpandOperation(mlir::Operation* op) {
  if (llvm::isa<math::IsInfOp, math::IsNormalOp>(op)) {
    Replace(op, [&](Builder& builder) { return Classify(builder, op); });
  } else if (op->getName().getStringRef() == "index.ceildivs") {
    // The index dialect's own lowering negates the dividend, which can overflow.
    Replace(op, [&](Builder& builder) {
      return arith::CeilDivSIOp::create(builder, op->getOperand(0), op->getOperand(1));
    });
  } else if (llvm::isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op) &&
             mlir::getElementTypeOrSelf(op->getResult(0)).isInteger(1)) {
    // Neither back end can take the upper half of a product of bits, which is always 0.
    Builder builder(op->getLoc(), op);
    op->getResult(1).replaceAllUsesWith(IntegerConstant(builder, op->getResult(1).getType(), 0));
    Replace(op, [&](Builder& at) { return arith::AndIOp::create(at, op->getOperands()); });
  } else if (auto cast = llvm::dyn_cast<mlir::complex::BitcastOp>(op)) {
    Replace(op, [&](Builder& builder) { return CastComplexBits(builder, cast); });
  } else if (auto clamp = llvm::dyn_cast<math::ClampFOp>(op)) {
    Replace(op, [&](Builder& builder) { return Clamp(builder, clamp); });
  } else if (auto power = llvm::dyn_cast<math::FPowIOp>(op);
             power && !mlir::getElementTypeOrSelf(power.getRhs()).isInteger(32)) {
    Replace(op, [&](Builder& builder) {
      return MapElements(builder, power.getType(), op->getOperands(), [&](mlir::ValueRange pair) {
        return PowerByInteger(builder, pair[0], pair[1], power.getFastmath());
      });
    });
  } else if (auto fused = llvm::dyn_cast<math::FmaOp>(op);
             fused && mlir::getElementTypeOrSelf(fused.getType()).getIntOrFloatBitWidth() == 16) {
    Replace(op, [&](Builder& builder) { return FuseHalves(builder, fused); });
  }
}

}  // namespace

LogicalResult ExpandMath(const Lowering& lowering) {
  gpu::GPUModuleOp module = lowering.module;
  module.walk(RaiseToMath);
  module.walk([&](mlir::Operation* op) { SimplifyTypes(op, lowering.converter.getIndexType()); });
  module.walk(ExpandOperation);
  module.walk([](math::SincosOp both) {
    mlir::ImplicitLocOpBuilder builder(both.getLoc(), both);
    both.getSin().replaceAllUsesWith(
        math::SinOp::create(builder, both.getOperand(), both.getFastmath()));
    both.getCos().replaceAllUsesWith(
        math::CosOp::create(builder, both.getOperand(), both.getFastmath()));
    both.erase();
  });
  if (!Contains(module, llvm::IsaPred<math::IPowIOp>)) return success();
  // This pass puts its helper functions into the builtin.module around ours.
  auto outer = module->getParentOfType<mlir::ModuleOp>();
  if (failed(RunMlirPasses(outer, "convert-math-to-funcs{min-width-of-fpowi-exponent=33}"))) {
    return failure();
  }
  for (auto helper : llvm::make_early_inc_range(outer.getOps<mlir::FunctionOpInterface>())) {
    helper->moveBefore(module.getBody(), module.getBody()->end());
  }
  return success();
}

void AvoidSingleElementVectors(gpu::GPUModuleOp module) {
  namespace vector = mlir::vector;
  module.walk([](mlir::Operation* op) {
    if (!llvm::isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
        !op->hasTrait<mlir::OpTrait::Elementwise>())
      return;
    const auto type = llvm::dyn_cast<mlir::VectorType>(op->getResult(0).getType());
    if (!type || (type.getRank() > 0 && type.getShape().back() > 1)) return;
    // Each row of a vector with several dimensions becomes a vector of LLVM's.
    if (type.getNumElements() > 1) return Flatten(op);
    ChangeTypes(
        op, [](mlir::Type each) { return mlir::getElementTypeOrSelf(each); },
        [&](Builder& builder, Value value, mlir::Type wanted) -> Value {
          if (llvm::isa<mlir::VectorType>(wanted))
            return vector::BroadcastOp::create(builder, wanted, value);
          return vector::ExtractOp::create(builder, value,
                                           llvm::SmallVector<int64_t>(type.getRank(), 0));
        });
  });
}

void AllowFastMath(gpu::GPUModuleOp module) {
  using Flags = arith::FastMathFlags;
  // Not nnan or ninf, which would make a NaN or an infinity undefined behaviour.
  const Flags fast = Flags::reassoc | Flags::nsz | Flags::arcp | Flags::contract | Flags::afn;
  module.walk([&](arith::ArithFastMathInterface op) {
    const arith::FastMathFlagsAttr own = op.getFastMathFlagsAttr();
    // The approximate power goes through a logarithm, so a negative base would give NaN.
    const Flags added = llvm::isa<math::PowFOp>(*op) ? bitEnumClear(fast, Flags::afn) : fast;
    op->setAttr(
        op.getFastMathAttrName(),
        arith::FastMathFlagsAttr::get(op.getContext(), own ? own.getValue() | added : added));
  });
}

}  // namespace kiln
