// The reductions and contractions of vectors that upstream gets wrong or lacks.
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using Kind = vector::CombiningKind;
using mlir::Value;
using mlir::VectorType;

// The operation that a rewrite of `op` replaces: the vector.mask around it, if there is one.
mlir::Operation* Outermost(vector::MaskableOpInterface op) {
  return op.isMasked() ? op.getMaskingOp().getOperation() : op.getOperation();
}

// The value that changes no result when it is combined with another.
Value Neutral(Builder& builder, Kind kind, VectorType type, unsigned index_bits) {
  if (auto element = llvm::dyn_cast<mlir::FloatType>(type.getElementType())) {
    const llvm::fltSemantics& format = element.getFloatSemantics();
    llvm::APFloat value = llvm::APFloat::getQNaN(format);
    if (kind == Kind::ADD) value = llvm::APFloat::getZero(format, /*Negative=*/true);
    if (kind == Kind::MUL) value = llvm::APFloat::getOne(format);
    if (kind == Kind::MAXIMUMF || kind == Kind::MINIMUMF)
      value = llvm::APFloat::getInf(format, /*Negative=*/kind == Kind::MAXIMUMF);
    return FloatConstant(builder, type, value);
  }
  if (kind != Kind::MINSI && kind != Kind::MAXSI)
    return IntegerConstant(builder, type,
                           kind == Kind::MUL                          ? 1
                           : kind == Kind::AND || kind == Kind::MINUI ? -1
                                                                      : 0);
  const unsigned bits =
      type.getElementType().isIndex() ? index_bits : type.getElementTypeBitWidth();
  const llvm::APInt value = kind == Kind::MINSI ? llvm::APInt::getSignedMaxValue(bits)
                                                : llvm::APInt::getSignedMinValue(bits);
  return IntegerConstant(builder, type, value);
}

// `source` with the neutral value wherever the mask of `op` is off.
Value ApplyMask(Builder& builder, vector::MaskableOpInterface op, Value source,
                unsigned index_bits) {
  const Kind kind = op->getAttrOfType<vector::CombiningKindAttr>("kind").getValue();
  return arith::SelectOp::create(
      builder, op.getMaskingOp().getMask(), source,
      Neutral(builder, kind, llvm::cast<VectorType>(source.getType()), index_bits));
}

// Upstream's neutral values are wrong for maximumf and minimumf.
void Unmask(Builder& builder, vector::MaskableOpInterface op, unsigned index_bits) {
  op->setOperand(0, ApplyMask(builder, op, op->getOperand(0), index_bits));
  Replace(Outermost(op), [&](Builder& at) { return at.clone(*op)->getResult(0); });
}

// `operand` of a contraction, with a dimension for each of the loops and in their order.
Value SpreadOverLoops(Builder& builder, Value operand, mlir::AffineMap map,
                      llvm::ArrayRef<int64_t> bounds) {
  llvm::SmallVector<int64_t> loops;
  for (const unsigned loop : llvm::seq(map.getNumDims())) {
    if (!map.isFunctionOfDim(loop)) loops.push_back(loop);
  }
  for (const unsigned result : llvm::seq(map.getNumResults()))
    loops.push_back(map.getDimPosition(result));
  const auto type =
      VectorType::get(mlir::applyPermutation(bounds, loops), mlir::getElementTypeOrSelf(operand));
  return vector::TransposeOp::create(builder, vector::BroadcastOp::create(builder, type, operand),
                                     mlir::invertPermutationVector(loops));
}

// Upstream lowers only unmasked sums of products whose operands have the result's type.
void GeneralizeContraction(Builder& builder, vector::ContractionOp op, unsigned index_bits) {
  const mlir::Type element = mlir::getElementTypeOrSelf(op.getAccType());

  Value lhs = Resize(builder, op.getLhs(), element, /*is_signed=*/true);
  Value rhs = Resize(builder, op.getRhs(), element, /*is_signed=*/true);
  if (op.getKind() == Kind::ADD && !op.isMasked()) return op->setOperands(0, 2, {lhs, rhs});
  llvm::SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  const llvm::SmallVector<mlir::AffineMap> maps(op.getIndexingMapsArray());
  lhs = SpreadOverLoops(builder, lhs, maps[0], bounds);
  rhs = SpreadOverLoops(builder, rhs, maps[1], bounds);
  Value products = vector::makeArithReduction(builder, op.getLoc(), Kind::MUL, lhs, rhs);
  if (op.isMasked()) products = ApplyMask(builder, op, products, index_bits);
  // The result's dimensions go first, in its own order, and the rest are reduced.
  llvm::SmallVector<int64_t> order;
  for (const unsigned result : llvm::seq(maps[2].getNumResults()))
    order.push_back(maps[2].getDimPosition(result));
  llvm::SmallVector<bool> reduced(order.size(), false);
  for (const unsigned loop : llvm::seq(maps[2].getNumDims())) {
    if (!maps[2].isFunctionOfDim(loop)) order.push_back(loop);
  }
  reduced.resize(order.size(), true);
  products = vector::TransposeOp::create(builder, products, order);
  Replace(Outermost(op), [&](Builder& at) {
    return vector::MultiDimReductionOp::create(at, products, op.getAcc(), reduced, op.getKind());
  });
}

}  // namespace

void SimplifyReductions(const Lowering& lowering) {
  std::vector<vector::MaskableOpInterface> found;
  lowering.module->walk([&](vector::MaskableOpInterface op) { found.push_back(op); });
  for (vector::MaskableOpInterface op : found) {
    Builder builder(op.getLoc(), Outermost(op));
    const unsigned index_bits = lowering.converter.getIndexTypeBitwidth();
    if (auto contraction = llvm::dyn_cast<vector::ContractionOp>(*op)) {
      GeneralizeContraction(builder, contraction, index_bits);
    } else if (llvm::isa<vector::ReductionOp, vector::MultiDimReductionOp>(*op) && op.isMasked()) {
      Unmask(builder, op, index_bits);
    }
  }
}

}  // namespace kiln
