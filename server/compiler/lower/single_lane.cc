#include "server/compiler/lower/single_lane.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using mlir::Type;
using mlir::Value;
using Values = llvm::SmallVector<Value>;

// The lanes that run one operation together.
class Lanes {
 public:
  Lanes(Wave& wave, Builder& builder, mlir::gpu::WarpExecuteOnLane0Op op)
      : wave_(wave),
        builder_(builder),
        count_(static_cast<int64_t>(op.getWarpSize())),
        own_(Resize(builder, op.getLaneid(), builder.getI32Type())),
        first_(arith::SubIOp::create(builder, wave.LaneId(), own_)) {
    if (count_ == wave.size()) return;
    const Value mask = wave.FirstLanes(Int32(builder, count_));
    participants_ = arith::ShLIOp::create(builder, mask, Resize(builder, first_, mask.getType()));
  }

  Value Is(int64_t lane) {
    return arith::CmpIOp::create(builder_, arith::CmpIPredicate::eq, own_, Int32(builder_, lane));
  }

  // Joins the shares of all the lanes into one value of type `whole`. A value that has that type
  // already is not divided among them.
  Value Gather(Value share, Type whole) {
    if (share.getType() == whole) return share;
    Value joined = wave_.Zero(whole);
    for (int64_t lane = 0; lane < count_; ++lane) {
      const llvm::SmallVector<int64_t> start = StartOfShare(lane, share.getType(), whole);
      joined = vector::InsertStridedSliceOp::create(builder_, Read(share, lane), joined, start,
                                                    llvm::SmallVector<int64_t>(start.size(), 1));
    }
    return joined;
  }

  // Gives each lane its share of lane 0's value, or all of it if that has the type `share`.
  Value Distribute(Value whole, Type share) {
    whole = Read(whole, 0);
    if (whole.getType() == share) return whole;
    Value own;
    for (int64_t lane = 0; lane < count_; ++lane) {
      const llvm::SmallVector<int64_t> start = StartOfShare(lane, share, whole.getType());
      const Value part = vector::ExtractStridedSliceOp::create(
          builder_, whole, start, ShapeOf(share), llvm::SmallVector<int64_t>(start.size(), 1));
      own = lane == 0 ? part : arith::SelectOp::create(builder_, Is(lane), part, own);
    }
    return own;
  }

 private:
  static llvm::ArrayRef<int64_t> ShapeOf(Type type) {
    return llvm::cast<mlir::VectorType>(type).getShape();
  }

  // The shares tile the whole vector, in row-major order.
  static llvm::SmallVector<int64_t> StartOfShare(int64_t lane, Type share, Type whole) {
    const llvm::SmallVector<int64_t> tiles = mlir::computeShapeRatio(ShapeOf(whole), ShapeOf(share))
                                                 .value_or(llvm::SmallVector<int64_t>());
    return mlir::computeElementwiseMul(mlir::delinearize(lane, mlir::computeStrides(tiles)),
                                       ShapeOf(share));
  }

  Value Read(Value value, int64_t lane) {
    return wave_.Read(value,
                      {.source = arith::AddIOp::create(builder_, first_, Int32(builder_, lane)),
                       .participants = participants_,
                       .span = wave_.size(),
                       .uniform = !participants_});
  }

  Wave& wave_;
  Builder& builder_;
  const int64_t count_;
  // This lane's number among the operation's lanes, and lane 0's number in the wave.
  const Value own_;
  const Value first_;
  // Null if the lanes are the whole wave.
  Value participants_;
};

}  // namespace

Values RunOnFirstLane(Wave& wave, Builder& builder, mlir::gpu::WarpExecuteOnLane0Op op) {
  Lanes lanes(wave, builder, op);
  mlir::Block& body = op.getWarpRegion().front();
  for (auto [argument, share] : llvm::zip(body.getArguments(), op.getArgs()))
    argument.replaceAllUsesWith(lanes.Gather(share, argument.getType()));
  mlir::Operation* yield = body.getTerminator();
  const auto run = [&] {
    mlir::Block* branch = builder.getInsertionBlock();
    branch->getOperations().splice(branch->end(), body.getOperations(), body.begin(),
                                   yield->getIterator());
    return Values(yield->getOperands());
  };
  // With poison in the other lanes, LLVM would take a result to be the same in all of them, and
  // drop the shuffle that hands it over.
  const auto skip = [&] {
    return llvm::map_to_vector(yield->getOperandTypes(),
                               [&](Type type) { return wave.Zero(type); });
  };
  const mlir::ValueRange wholes = If(builder, lanes.Is(0), yield->getOperandTypes(), run, skip);
  Values results;
  for (const auto [whole, share] : llvm::zip(wholes, op.getResultTypes()))
    results.push_back(lanes.Distribute(whole, share));
  return results;
}

}  // namespace kiln
