// Math, made ready for the vendors' libraries.
#include "mlir/Dialect/Math/IR/Math.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace math = mlir::math;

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

}  // namespace

LogicalResult ExpandMath(gpu::GPUModuleOp module) {
  module.walk(RaiseToMath);
  module.walk([](math::IsInfOp test) {
    mlir::ImplicitLocOpBuilder builder(test.getLoc(), test);
    // Neither finite nor a NaN.
    const mlir::Value x = test.getOperand();
    const mlir::Value ordered = arith::CmpFOp::create(builder, arith::CmpFPredicate::ORD, x, x);
    test.replaceAllUsesWith(
        arith::XOrIOp::create(builder, ordered, math::IsFiniteOp::create(builder, x)).getResult());
    test.erase();
  });
  module.walk([](math::SincosOp both) {
    mlir::ImplicitLocOpBuilder builder(both.getLoc(), both);
    both.getSin().replaceAllUsesWith(
        math::SinOp::create(builder, both.getOperand(), both.getFastmath()));
    both.getCos().replaceAllUsesWith(
        math::CosOp::create(builder, both.getOperand(), both.getFastmath()));
    both.erase();
  });
  std::string pipeline;
  if (Contains(module, llvm::IsaPred<math::ClampFOp>)) pipeline += "math-expand-ops{ops=clampf},";
  if (Contains(module, [](mlir::Operation* op) {
        return llvm::isa<math::MathDialect>(op->getDialect()) &&
               mlir::getElementTypeOrSelf(op->getOperand(0)).isBF16();
      })) {
    pipeline += "math-extend-to-supported-types{extra-types=f16},";
  }
  if (failed(RunMlirPasses(module, pipeline))) return failure();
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
    op->setAttr(op.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op.getContext(), own ? own.getValue() | fast : fast));
  });
}

}  // namespace kiln
