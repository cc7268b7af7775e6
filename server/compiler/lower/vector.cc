// The patterns that MLIR's convert-vector-to-llvm applies before it converts, and Kiln's own
// where those are wrong or missing.
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace memref = mlir::memref;
namespace vector = mlir::vector;
using Kind = vector::CombiningKind;
using mlir::PatternRewriter;
using mlir::Value;
using mlir::VectorType;
using Values = llvm::SmallVector<Value>;

// Kiln's patterns go before upstream's.
constexpr unsigned kBenefit = 10;

// The operation that a rewrite of `op` replaces: the vector.mask around it, if there is one.
mlir::Operation* Outermost(vector::MaskableOpInterface op) {
  return op.isMasked() ? op.getMaskingOp().getOperation() : op.getOperation();
}

// The value that changes no result when it is combined with another.
Value Neutral(Builder& builder, Kind kind, VectorType type) {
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
  const unsigned bits = type.getElementTypeBitWidth();
  const llvm::APInt value = kind == Kind::MINSI ? llvm::APInt::getSignedMaxValue(bits)
                                                : llvm::APInt::getSignedMinValue(bits);
  return arith::ConstantOp::create(builder, mlir::DenseElementsAttr::get(type, value));
}

// Puts the neutral value where the mask is off. Upstream's is wrong for maximumf and minimumf.
template <typename Reduction>
LogicalResult UnmaskReduction(Reduction op, PatternRewriter& rewriter) {
  if (!op.isMasked()) return failure();
  vector::MaskingOpInterface masking = op.getMaskingOp();
  rewriter.setInsertionPoint(masking);
  Builder builder(op.getLoc(), rewriter);
  Value source = op->getOperand(0);
  const auto type = llvm::cast<VectorType>(source.getType());
  // An index has no width until it is lowered, and so no smallest or largest value.
  if (type.getElementType().isIndex() &&
      llvm::is_contained({Kind::MINSI, Kind::MAXSI}, op.getKind()))
    return failure();
  source = arith::SelectOp::create(builder, masking.getMask(), source,
                                   Neutral(builder, op.getKind(), type));
  mlir::Operation* unmasked = builder.clone(*op);
  unmasked->setOperand(0, source);
  rewriter.replaceOp(masking, unmasked);
  return success();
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
LogicalResult GeneralizeContraction(vector::ContractionOp op, PatternRewriter& rewriter) {
  const mlir::Type element = mlir::getElementTypeOrSelf(op.getAccType());
  const bool is_mixed =
      op.getLhsType().getElementType() != element || op.getRhsType().getElementType() != element;
  const bool is_sum = op.getKind() == Kind::ADD && !op.isMasked();
  if (is_sum && !is_mixed) return failure();
  rewriter.setInsertionPoint(Outermost(op));
  Builder builder(op.getLoc(), rewriter);
  Value lhs = Resize(builder, op.getLhs(), element, /*is_signed=*/true);
  Value rhs = Resize(builder, op.getRhs(), element, /*is_signed=*/true);
  if (is_sum) {
    rewriter.modifyOpInPlace(op, [&] { op->setOperands(0, 2, {lhs, rhs}); });
    return success();
  }
  llvm::SmallVector<int64_t> bounds;
  op.getIterationBounds(bounds);
  const llvm::SmallVector<mlir::AffineMap> maps(op.getIndexingMapsArray());
  lhs = SpreadOverLoops(builder, lhs, maps[0], bounds);
  rhs = SpreadOverLoops(builder, rhs, maps[1], bounds);
  Value products = vector::makeArithReduction(builder, op.getLoc(), Kind::MUL, lhs, rhs);
  if (op.isMasked()) {
    products = arith::SelectOp::create(
        builder, op.getMaskingOp().getMask(), products,
        Neutral(builder, op.getKind(), llvm::cast<VectorType>(products.getType())));
  }
  // The result's dimensions go first, in its own order, and the rest are reduced.
  llvm::SmallVector<int64_t> order;
  for (const unsigned result : llvm::seq(maps[2].getNumResults()))
    order.push_back(maps[2].getDimPosition(result));
  llvm::SmallVector<bool> reduced(order.size(), false);
  for (const unsigned loop : llvm::seq(maps[2].getNumDims())) {
    if (!maps[2].isFunctionOfDim(loop)) order.push_back(loop);
  }
  reduced.resize(order.size(), true);
  rewriter.replaceOp(Outermost(op),
                     vector::MultiDimReductionOp::create(
                         builder, vector::TransposeOp::create(builder, products, order),
                         op.getAcc(), reduced, op.getKind()));
  return success();
}

// Compares in 32 bits, which is cheap, once the bound is known to fit them.
LogicalResult CreateMask(vector::CreateMaskOp op, PatternRewriter& rewriter) {
  const VectorType type = op.getVectorType();
  if (type.getRank() != 1) return failure();
  Builder builder(op.getLoc(), rewriter);
  Value bound = arith::MaxSIOp::create(builder, op.getOperand(0),
                                       IntegerConstant(builder, builder.getIndexType(), 0));
  bound = arith::MinSIOp::create(
      builder, bound, IntegerConstant(builder, builder.getIndexType(), type.getNumElements()));
  const Value steps = arith::ConstantOp::create(
      builder,
      builder.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(type.getNumElements()))));
  bound = vector::BroadcastOp::create(builder, steps.getType(),
                                      Resize(builder, bound, builder.getI32Type()));
  rewriter.replaceOpWithNewOp<arith::CmpIOp>(op, arith::CmpIPredicate::slt, steps, bound);
  return success();
}

// One of the vector loads and stores.
struct Access {
  mlir::TypedValue<mlir::MemRefType> base;
  mlir::ValueRange indices;
  VectorType type;
  Value mask;
  // What is stored, or what a load gives where the mask is off.
  Value data;
  // The elements that are on lie side by side in memory.
  bool is_compact = false;
};

std::optional<Access> AsAccess(mlir::Operation* op) {
  const auto common = [](auto access) {
    return Access{access.getBase(), access.getIndices(), access.getVectorType()};
  };
  const auto masked = [&](auto access, Value data, bool is_compact) {
    return Access{
        access.getBase(), access.getIndices(), access.getVectorType(), access.getMask(), data,
        is_compact};
  };
  return llvm::TypeSwitch<mlir::Operation*, std::optional<Access>>(op)
      .Case<vector::LoadOp>(common)
      .Case([](vector::StoreOp store) {
        return Access{store.getBase(), store.getIndices(), store.getVectorType(), nullptr,
                      store.getValueToStore()};
      })
      .Case([&](vector::MaskedLoadOp load) { return masked(load, load.getPassThru(), false); })
      .Case([&](vector::MaskedStoreOp store) {
        return masked(store, store.getValueToStore(), false);
      })
      .Case([&](vector::ExpandLoadOp load) { return masked(load, load.getPassThru(), true); })
      .Case([&](vector::CompressStoreOp store) {
        return masked(store, store.getValueToStore(), true);
      })
      .Default(std::nullopt);
}

// Goes element by element where one access of LLVM's will not do: it has no vectors of several
// dimensions, and it packs the bits of i4 or i24, which a memref pads to whole bytes or words.
void ScalarizeAccess(mlir::Operation* op) {
  const std::optional<Access> access = AsAccess(op);
  if (!access || access->base.getType().getElementType() != access->type.getElementType() ||
      access->base.getType().getRank() < access->type.getRank())
    return;
  const mlir::Type element = access->type.getElementType();
  const unsigned bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
  if (access->type.getRank() <= 1 && bits >= 8 && llvm::isPowerOf2_32(bits)) return;
  Builder builder(op->getLoc(), op);
  const bool is_load = op->getNumResults() == 1;
  const llvm::SmallVector<int64_t> strides = mlir::computeStrides(access->type.getShape());
  Values results;
  Value passed = IntegerConstant(builder, builder.getIndexType(), 0);
  for (const int64_t number : llvm::seq(access->type.getNumElements())) {
    const llvm::SmallVector<int64_t> position = mlir::delinearize(number, strides);
    Values indices(access->indices);
    for (auto [index, offset] : llvm::zip(llvm::reverse(indices), llvm::reverse(position))) {
      index = arith::AddIOp::create(
          builder, index,
          access->is_compact ? passed : IntegerConstant(builder, builder.getIndexType(), offset));
    }
    const auto data = [&] {
      return Values{vector::ExtractOp::create(builder, access->data, position)};
    };
    const auto move = [&] {
      if (is_load) return Values{memref::LoadOp::create(builder, access->base, indices)};
      memref::StoreOp::create(builder, data()[0], access->base, indices);
      return Values();
    };
    if (!access->mask) {
      results.append(move());
      continue;
    }
    const Value on = vector::ExtractOp::create(builder, access->mask, position);
    llvm::append_range(results,
                       is_load ? If(builder, on, element, move, data) : If(builder, on, {}, move));
    passed = arith::AddIOp::create(builder, passed, Resize(builder, on, builder.getIndexType()));
  }
  if (is_load)
    op->getResult(0).replaceAllUsesWith(
        vector::FromElementsOp::create(builder, access->type, results));
  op->erase();
}

LogicalResult FlattenScatter(vector::ScatterOp op, PatternRewriter& rewriter) {
  if (op.getVectorType().getRank() <= 1) return failure();
  rewriter.modifyOpInPlace(op, [&] {
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const auto type = llvm::dyn_cast<VectorType>(operand.get().getType());
      if (type)
        operand.set(vector::ShapeCastOp::create(
            rewriter, op.getLoc(), VectorType::get(type.getNumElements(), type.getElementType()), operand.get()));
    }
  });
  return success();
}

void AddPatterns(mlir::RewritePatternSet& patterns) {
  patterns.add(UnmaskReduction<vector::ReductionOp>, kBenefit);
  patterns.add(UnmaskReduction<vector::MultiDimReductionOp>, kBenefit);
  patterns.add(GeneralizeContraction, kBenefit);
  patterns.add(CreateMask, kBenefit);
  patterns.add(FlattenScatter, kBenefit);
  vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
  vector::populateVectorContractLoweringPatterns(patterns, vector::VectorContractLowering::Dot);
  vector::populateVectorMultiReductionLoweringPatterns(
      patterns, vector::VectorMultiReductionLowering::InnerParallel);
  vector::populateVectorTransposeLoweringPatterns(patterns,
                                                  vector::VectorTransposeLowering::EltWise);
  vector::populateVectorBitCastLoweringPatterns(patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  vector::populateVectorGatherLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorInterleaveLoweringPatterns(patterns);
  vector::populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/false);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorRankReducingFMAPattern(patterns);
  vector::populateVectorScanLoweringPatterns(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
  vector::populateVectorToElementsUnrollPatterns(patterns);
  vector::populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
}

}  // namespace

LogicalResult UnrollVectors(gpu::GPUModuleOp module) {
  Apply(module, AddPatterns);
  if (Contains(module, llvm::IsaPred<vector::TransferReadOp, vector::TransferWriteOp>)) {
    // Unrolled, since the loops would need buffers on the stack.
    if (failed(RunMlirPasses(module, "convert-vector-to-scf{full-unroll=true}"))) return failure();
    Apply(module, AddPatterns);
  }
  module.walk(ScalarizeAccess);
  return success();
}

}  // namespace kiln
