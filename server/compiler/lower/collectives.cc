// Operations across threads, for any type, wave size and set of active lanes. None of them
// ever reads a lane that takes no part.
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "server/compiler/lower/single_lane.h"
#include "server/compiler/lower/wave.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace memref = mlir::memref;
namespace scf = mlir::scf;
using mlir::Value;
using Mode = gpu::ShuffleMode;
using Predicate = arith::CmpIPredicate;
using Values = llvm::SmallVector<Value>;

// How far `IsSameInBlock` follows a value back, which keeps it cheap.
constexpr int kMaxDepth = 8;

bool IsKernel(mlir::Operation* op) { return op->hasAttr(gpu::GPUDialect::getKernelFuncAttrName()); }

// Whether all threads of a block are sure to have the same value.
bool IsSameInBlock(Value value, int depth = 0) {
  const auto all_same = [&](mlir::ValueRange values) {
    return depth < kMaxDepth &&
           llvm::all_of(values, [&](Value each) { return IsSameInBlock(each, depth + 1); });
  };
  if (auto loop = scf::getForInductionVarOwner(value))
    return all_same({loop.getLowerBound(), loop.getStep()});
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr)
    return value.getParentBlock()->isEntryBlock() &&
           IsKernel(value.getParentBlock()->getParentOp());
  if (llvm::isa<gpu::BlockIdOp, gpu::BlockDimOp, gpu::GridDimOp, gpu::AllReduceOp>(op)) return true;
  const bool is_arithmetic =
      llvm::is_contained({"affine", "arith", "index"}, op->getName().getDialectNamespace()) &&
      op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op);
  return (is_arithmetic || llvm::isa<memref::DimOp>(op)) && all_same(op->getOperands());
}

// Whether all threads of a block are sure to run `op` together, if any does.
bool IsUniform(mlir::Operation* op) {
  if (!op->getBlock()->isEntryBlock()) return false;
  mlir::Operation* parent = op->getParentOp();
  if (!llvm::isa<scf::ForOp, scf::IfOp>(parent)) return IsKernel(parent);
  const mlir::ValueRange control =
      parent->getOperands().take_front(llvm::isa<scf::ForOp>(parent) ? 3 : 1);
  return llvm::all_of(control, [](Value value) { return IsSameInBlock(value); }) &&
         IsUniform(parent);
}

// Returns the value that was read, and whether it is valid.
Values Shuffle(Wave& wave, Builder& builder, Value value, Mode mode, Value offset, Value width) {
  llvm::APInt known_width;
  const bool is_known = mlir::matchPattern(width, mlir::m_ConstantInt(&known_width));
  const auto target = [&](Value lane) -> Value {
    if (mode == Mode::XOR) return arith::XOrIOp::create(builder, lane, offset);
    if (mode == Mode::UP) return arith::SubIOp::create(builder, lane, offset);
    return mode == Mode::DOWN ? arith::AddIOp::create(builder, lane, offset) : offset;
  };
  const auto is_inside = [&](Value lane) -> Value {
    return arith::CmpIOp::create(builder, Predicate::ult, lane, width);
  };
  const Value lane = wave.LaneId();
  const Value wanted = target(lane);
  Value valid = is_inside(wanted);
  const Value source = arith::SelectOp::create(builder, valid, wanted, lane);
  if (is_known && known_width == wave.size()) {
    // The vendor's own shuffle would take a negative offset for a large one.
    llvm::APInt known_offset;
    const bool is_plain = mlir::matchPattern(offset, mlir::m_ConstantInt(&known_offset)) &&
                          known_offset.ult(wave.size());
    return {wave.Read(value, {.source = source,
                              .span = wave.size(),
                              .mode = is_plain ? std::optional(mode) : std::nullopt,
                              .offset = offset}),
            valid};
  }
  const Value takes_part = is_inside(lane);
  valid = arith::AndIOp::create(builder, valid, takes_part);
  if (!wave.vendor().RunsInLockstep()) {
    const auto read = [&] {
      return Values{wave.Read(
          value, {.source = source, .participants = wave.FirstLanes(width), .span = wave.size()})};
    };
    return {If(builder, takes_part, value.getType(), read, [&] { return Values{value}; })[0],
            valid};
  }
  // The dialect leaves open what the lanes from `width` on get. Upstream has each group of
  // `width` lanes shuffle by itself, and code that was written for warps of 32 relies on that.
  const Value zero = Int32(builder, 0);
  const Value group = arith::SelectOp::create(
      builder, takes_part, zero,
      arith::AndIOp::create(builder, lane, arith::SubIOp::create(builder, zero, width)));
  const Value in_group = target(arith::SubIOp::create(builder, lane, group));
  const Value other = arith::AddIOp::create(builder, group, in_group);
  const Value active = wave.vendor().ActiveLanes(builder);
  const Value exists = wave.HasLane(active, other);
  const Value readable = arith::AndIOp::create(builder, is_inside(in_group), exists);
  const unsigned span =
      is_known && known_width.isPowerOf2() ? known_width.getZExtValue() : wave.size();
  return {wave.Read(value, {.source = arith::SelectOp::create(builder, readable, other, lane),
                            .participants = active,
                            .span = span}),
          valid};
}

Values Rotate(Wave& wave, Builder& builder, gpu::RotateOp op) {
  const Value lane = wave.LaneId();
  const Value moved = arith::AddIOp::create(builder, lane, Int32(builder, op.getOffset()));
  const Value source = arith::AndIOp::create(builder, moved, Int32(builder, op.getWidth() - 1));
  return Shuffle(wave, builder, op.getValue(), Mode::IDX, source, Int32(builder, op.getWidth()));
}

Value Broadcast(Wave& wave, Builder& builder, gpu::SubgroupBroadcastOp op, bool uniform) {
  const Value participants = wave.Participants(uniform);
  Value source = op.getLane();
  if (!source) source = participants ? wave.LowestLane(participants) : Int32(builder, 0);
  return wave.Read(
      op.getSrc(),
      {.source = source, .participants = participants, .span = wave.size(), .uniform = true});
}

Value Combine(Builder& builder, gpu::AllReduceOperation kind, Value a, Value b) {
  return mlir::vector::makeArithReduction(builder, builder.getLoc(),
                                          gpu::convertReductionKind(kind), a, b);
}

Value CombineByRegion(Builder& builder, mlir::Region& body, Value a, Value b) {
  auto copy = scf::ExecuteRegionOp::create(builder, a.getType());
  mlir::IRMapping arguments;
  arguments.map(body.getArguments(), Values{a, b});
  body.cloneInto(&copy.getRegion(), arguments);
  for (gpu::YieldOp yield : llvm::make_early_inc_range(copy.getRegion().getOps<gpu::YieldOp>())) {
    Builder at(yield.getLoc(), yield);
    scf::YieldOp::create(at, yield.getOperands());
    yield.erase();
  }
  return copy.getResult(0);
}

class Expander {
 public:
  explicit Expander(const Lowering& lowering) : lowering_(lowering) {}

  // Gives the operation's results.
  FailureOr<Values> Expand(Builder& builder, mlir::Operation* op, bool uniform) {
    Wave wave(lowering_, builder, op);
    const auto index = [&](Value value) {
      return Values{Resize(builder, value, builder.getIndexType())};
    };
    const auto too_wide = [&](const char* what, uint64_t lanes) {
      return op->emitOpError() << "has a " << what << " of " << lanes << ", and a subgroup of "
                               << lowering_.backend.label << " has " << wave.size() << " lanes";
    };
    if (llvm::isa<gpu::SubgroupSizeOp>(op)) return index(Int32(builder, wave.size()));
    if (llvm::isa<gpu::SubgroupIdOp>(op)) return index(wave.WaveId());
    if (llvm::isa<gpu::NumSubgroupsOp>(op)) return index(wave.WaveCount());
    if (auto broadcast = llvm::dyn_cast<gpu::SubgroupBroadcastOp>(op))
      return Values{Broadcast(wave, builder, broadcast, uniform)};
    if (auto rotate = llvm::dyn_cast<gpu::RotateOp>(op)) {
      if (rotate.getWidth() > wave.size()) return too_wide("width", rotate.getWidth());
      return Rotate(wave, builder, rotate);
    }
    if (auto shuffle = llvm::dyn_cast<gpu::ShuffleOp>(op)) {
      llvm::APInt width;
      if (mlir::matchPattern(shuffle.getWidth(), mlir::m_ConstantInt(&width)) &&
          width.ugt(wave.size()))
        return too_wide("width", width.getZExtValue());
      return Shuffle(wave, builder, shuffle.getValue(), shuffle.getMode(), shuffle.getOffset(),
                     shuffle.getWidth());
    }
    if (auto reduce = llvm::dyn_cast<gpu::SubgroupReduceOp>(op)) {
      const Wave::Cluster cluster = {reduce.getClusterSize().value_or(wave.size()),
                                     reduce.getClusterStride()};
      if (cluster.size > wave.size()) return too_wide("cluster size", cluster.size);
      return Values{wave.ReduceParticipants(
          reduce.getValue(), uniform, cluster,
          [&](Value a, Value b) { return Combine(builder, reduce.getOp(), a, b); })};
    }
    if (auto single = llvm::dyn_cast<gpu::WarpExecuteOnLane0Op>(op)) {
      if (single.getWarpSize() > wave.size()) return too_wide("warp size", single.getWarpSize());
      return RunOnFirstLane(wave, builder, single);
    }
    if (!uniform) {
      return op->emitOpError() << "may be reached by only some threads of a block, which cannot "
                                  "wait for each other; mark it `uniform` if all reach it";
    }
    return Values{ReduceBlock(wave, builder, llvm::cast<gpu::AllReduceOp>(op))};
  }

 private:
  // Each wave reduces its lanes, and the first wave reduces the waves. The total has a slot of
  // its own, so a barrier lies between any read and the next reduction's write to that slot.
  Value ReduceBlock(Wave& wave, Builder& builder, gpu::AllReduceOp op) {
    const auto combine = [&](Value a, Value b) {
      return op.getOp() ? Combine(builder, *op.getOp(), a, b)
                        : CombineByRegion(builder, op.getBody(), a, b);
    };
    const Value partial =
        wave.ReduceParticipants(op.getValue(), /*uniform=*/true, {wave.size()}, combine);
    const int64_t threads = std::min(wave.known_threads().value_or(kMaxBlockSize), kMaxBlockSize);
    const int64_t max_waves = llvm::divideCeil(threads, wave.size());
    if (max_waves <= 1) return partial;

    const Value slots = Slots(builder, op, max_waves + 1);
    const auto slot = [&](Value number) { return Resize(builder, number, builder.getIndexType()); };
    const Value total_slot = slot(Int32(builder, max_waves));
    const auto store_from_first_lane = [&](Value value, Value at) {
      const Value lane = wave.LaneId();
      If(builder, arith::CmpIOp::create(builder, Predicate::eq, lane, Int32(builder, 0)), {}, [&] {
        memref::StoreOp::create(builder, value, slots, at);
        return Values();
      });
    };
    store_from_first_lane(partial, slot(wave.WaveId()));
    gpu::BarrierOp::create(builder);
    const Value thread = wave.ThreadId();
    const Value waves = wave.WaveCount();
    If(builder, arith::CmpIOp::create(builder, Predicate::ult, thread, waves), {}, [&] {
      const Value own = memref::LoadOp::create(builder, slots, slot(thread));
      store_from_first_lane(
          wave.Reduce(own, wave.FirstLanes(waves), {static_cast<unsigned>(max_waves)}, combine),
          total_slot);
      return Values();
    });
    gpu::BarrierOp::create(builder);
    return memref::LoadOp::create(builder, slots, total_slot);
  }

  // Shared memory, which the reductions of one type in one function use in turn.
  Value Slots(Builder& builder, gpu::AllReduceOp op, int64_t count) {
    auto function = op->getParentOfType<mlir::FunctionOpInterface>();
    Value& slots = slots_[{function, op.getType()}];
    if (slots) return slots;
    const mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&function.front());
    const auto shared = gpu::AddressSpaceAttr::get(op.getContext(), gpu::AddressSpace::Workgroup);
    return slots = memref::AllocOp::create(
               builder, mlir::MemRefType::get({count}, op.getType(), mlir::AffineMap(), shared));
  }

  const Lowering& lowering_;
  llvm::DenseMap<std::pair<mlir::Operation*, mlir::Type>, Value> slots_;
};

}  // namespace

LogicalResult ExpandCollectives(const Lowering& lowering) {
  // Uniformity is judged first, on the code as it was written.
  std::vector<std::pair<mlir::Operation*, bool>> collectives;
  lowering.module->walk([&](mlir::Operation* op) {
    if (llvm::isa<gpu::AllReduceOp, gpu::NumSubgroupsOp, gpu::RotateOp, gpu::ShuffleOp,
                  gpu::SubgroupBroadcastOp, gpu::SubgroupIdOp, gpu::SubgroupReduceOp,
                  gpu::SubgroupSizeOp, gpu::WarpExecuteOnLane0Op>(op)) {
      collectives.emplace_back(op, op->hasAttr("uniform") || IsUniform(op));
    }
  });
  Expander expander(lowering);
  for (const auto [op, uniform] : collectives) {
    Builder builder(op->getLoc(), op);
    const FailureOr<Values> results = expander.Expand(builder, op, uniform);
    if (failed(results)) return failure();
    op->replaceAllUsesWith(*results);
    op->erase();
  }
  return success();
}

}  // namespace kiln
