// Math, made ready for the vendors' libraries.
#include "mlir/Dialect/Math/IR/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace math = mlir::math;
using mlir::Value;

// The vendors' conversions refuse these where they are lowered already, since a chip may
// lack them. As math, they become calls to its library.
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

// By its bits, which no mode of flushing denormals can change.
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

// Upstream lowers many of these only for integers of a fixed width, and for flat vectors.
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
