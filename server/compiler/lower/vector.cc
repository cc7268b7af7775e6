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
using mlir::PatternRewriter;
using mlir::Value;
using mlir::VectorType;
using Values = llvm::SmallVector<Value>;

// Kiln's patterns go before upstream's.
constexpr unsigned kBenefit = 10;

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

// LLVM can pick only an element at run time, not a row. This tries each row and selects.
template <typename Op>
LogicalResult SelectRow(Op op, PatternRewriter& rewriter) {
  constexpr bool kInserts = std::is_same_v<Op, vector::InsertOp>;
  const Value whole = op->getOperand(kInserts ? 1 : 0);
  const auto type = llvm::cast<VectorType>(whole.getType());
  llvm::SmallVector<mlir::OpFoldResult> position = op.getMixedPosition();
  const int64_t axis = llvm::find_if(position, llvm::IsaPred<Value>) - position.begin();
  if (axis == std::ssize(position) || axis == type.getRank() - 1) return failure();
  Builder builder(op.getLoc(), rewriter);
  const Value index = llvm::cast<Value>(position[axis]);
  Value result;
  for (const int64_t row : llvm::seq(type.getDimSize(axis))) {
    position[axis] = builder.getIndexAttr(row);
    const Value candidate =
        kInserts ? Value(vector::InsertOp::create(builder, op->getOperand(0), whole, position))
                 : vector::ExtractOp::create(builder, whole, position);
    const Value chosen = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, index,
                                               IntegerConstant(builder, index.getType(), row));
    result = result ? arith::SelectOp::create(builder, chosen, candidate, result) : candidate;
  }
  rewriter.replaceOp(op, result);
  return success();
}

LogicalResult FlattenScatter(vector::ScatterOp op, PatternRewriter& rewriter) {
  if (op.getVectorType().getRank() <= 1) return failure();
  rewriter.modifyOpInPlace(op, [&] {
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const auto type = llvm::dyn_cast<VectorType>(operand.get().getType());
      if (type)
        operand.set(vector::ShapeCastOp::create(
            rewriter, op.getLoc(), VectorType::get(type.getNumElements(), type.getElementType()),
            operand.get()));
    }
  });
  return success();
}

void AddPatterns(mlir::RewritePatternSet& patterns) {
  patterns.add(CreateMask, kBenefit);
  patterns.add(FlattenScatter, kBenefit);
  patterns.add(SelectRow<vector::ExtractOp>, kBenefit);
  patterns.add(SelectRow<vector::InsertOp>, kBenefit);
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
