#include "server/compiler/lower/wave.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace kiln {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
using mlir::Type;
using mlir::Value;
using Predicate = arith::CmpIPredicate;

Wave::Wave(const Lowering& lowering, Builder& builder, mlir::Operation* op)
    : lowering_(lowering), builder_(builder) {
  if (const mlir::DenseI32ArrayAttr sizes =
          KnownBlockSize(op->getParentOfType<mlir::FunctionOpInterface>()))
    known_threads_ = kiln::ThreadCount(sizes);
}

Value Wave::LaneId() {
  return Resize(builder_, gpu::LaneIdOp::create(builder_, nullptr), builder_.getI32Type());
}

Value Wave::ThreadId() { return Resize(builder_, ThreadNumber(builder_), builder_.getI32Type()); }

Value Wave::ThreadCount() {
  if (known_threads_) return Int32(builder_, *known_threads_);
  Value count = gpu::BlockDimOp::create(builder_, gpu::Dimension::x);
  for (const gpu::Dimension dimension : {gpu::Dimension::y, gpu::Dimension::z}) {
    count = arith::MulIOp::create(builder_, count, gpu::BlockDimOp::create(builder_, dimension));
  }
  return Resize(builder_, count, builder_.getI32Type());
}

Value Wave::WaveId() {
  const Value thread = ThreadId();
  return arith::DivUIOp::create(builder_, thread, Int32(builder_, size()));
}

Value Wave::WaveCount() {
  const Value threads = ThreadCount();
  const Value rounded_up = arith::AddIOp::create(builder_, threads, Int32(builder_, size() - 1));
  return arith::DivUIOp::create(builder_, rounded_up, Int32(builder_, size()));
}

Value Wave::FirstLanes(Value count) {
  const Value all = Mask(-1);
  const Value absent = arith::SubIOp::create(builder_, Int32(builder_, size()), count);
  return arith::ShRUIOp::create(builder_, all, Resize(builder_, absent, all.getType()));
}

Value Wave::LowestLane(Value mask) {
  return Resize(builder_, mlir::math::CountTrailingZerosOp::create(builder_, mask),
                builder_.getI32Type());
}

Value Wave::HasLane(Value mask, Value lane) {
  const Value index = arith::AndIOp::create(builder_, lane, Int32(builder_, size() - 1));
  return Resize(builder_,
                arith::ShRUIOp::create(builder_, mask, Resize(builder_, index, mask.getType())),
                builder_.getI1Type());
}

Value Wave::Participants(bool uniform) {
  if (uniform && known_threads_ && *known_threads_ % size() == 0) return nullptr;
  if (!uniform || vendor().RunsInLockstep()) return vendor().ActiveLanes(builder_);
  const Value wave = WaveId();
  const Value before = arith::MulIOp::create(builder_, wave, Int32(builder_, size()));
  const Value remaining = arith::SubIOp::create(builder_, ThreadCount(), before);
  return FirstLanes(arith::MinUIOp::create(builder_, remaining, Int32(builder_, size())));
}

Value Wave::Read(Value value, const LaneRead& read) {
  const Value lowered =
      CastAhead(builder_, value, lowering_.converter.convertType(value.getType()));
  return CastAhead(builder_, ReadLowered(lowered, read), value.getType());
}

Value Wave::Zero(Type type) {
  return CastAhead(builder_, LLVM::ZeroOp::create(builder_, lowering_.converter.convertType(type)),
                   type);
}

Value Wave::ReadLowered(Value value, const LaneRead& read) {
  const Type type = value.getType();
  const auto record = llvm::dyn_cast<LLVM::LLVMStructType>(type);
  if (const auto array = llvm::dyn_cast<LLVM::LLVMArrayType>(type); array || record) {
    const int64_t count =
        record ? std::ssize(record.getBody()) : static_cast<int64_t>(array.getNumElements());
    for (int64_t i = 0; i < count; ++i) {
      const Value member = ReadLowered(LLVM::ExtractValueOp::create(builder_, value, i), read);
      value = LLVM::InsertValueOp::create(builder_, value, member, i);
    }
    return value;
  }
  if (llvm::isa<LLVM::LLVMPointerType>(type)) {
    return LLVM::IntToPtrOp::create(
        builder_, type,
        ReadLowered(LLVM::PtrToIntOp::create(builder_, builder_.getI64Type(), value), read));
  }
  const unsigned bits = LLVM::getPrimitiveTypeSizeInBits(type);
  const unsigned count = llvm::divideCeil(bits, 32);
  const auto cast = [&](Value from, Type to) {
    return builder_.createOrFold<LLVM::BitcastOp>(to, from);
  };
  const Type padded = builder_.getIntegerType(32 * count);
  Value words = Resize(builder_, cast(value, builder_.getIntegerType(bits)), padded);
  if (count == 1) {
    words = vendor().ReadLane(builder_, words, read);
  } else {
    words = cast(words, mlir::VectorType::get(count, builder_.getI32Type()));
    words = MapElements(builder_, words.getType(), words, [&](mlir::ValueRange word) {
      return vendor().ReadLane(builder_, word[0], read);
    });
  }
  return cast(Resize(builder_, cast(words, padded), builder_.getIntegerType(bits)), type);
}

// A butterfly: each step joins two sibling groups of lanes, in which every participant holds
// its group's result. So any one participant of the sibling group can be read, if it has one.
Value Wave::Reduce(Value value, Value participants, Cluster cluster, Combine combine) {
  const Value lane = LaneId();
  uint64_t group = 1;
  const uint64_t end = std::min<uint64_t>(uint64_t{cluster.size} * cluster.stride, size());
  for (unsigned distance = cluster.stride; distance < end;
       group |= group << distance, distance *= 2) {
    const Value offset = Int32(builder_, distance);
    const Value partner = arith::XOrIOp::create(builder_, lane, offset);
    if (!participants) {
      value = combine(value, Read(value, {.source = partner,
                                          .span = 2 * distance,
                                          .mode = gpu::ShuffleMode::XOR,
                                          .offset = offset}));
      continue;
    }
    const Value first =
        arith::AndIOp::create(builder_, partner, Int32(builder_, ~(distance - cluster.stride)));
    const Value shift = Resize(builder_, first, participants.getType());
    const Value siblings = arith::AndIOp::create(
        builder_, participants, arith::ShLIOp::create(builder_, Mask(group), shift));
    const Value any = arith::CmpIOp::create(builder_, Predicate::ne, siblings, Mask(0));
    const Value source = arith::SelectOp::create(builder_, any, LowestLane(siblings), lane);
    const Value other =
        Read(value, {.source = source, .participants = participants, .span = 2 * distance});
    value = arith::SelectOp::create(builder_, any, combine(value, other), value);
  }
  return value;
}

Value Wave::ReduceParticipants(Value value, bool uniform, Cluster cluster, Combine combine) {
  const Value participants = Participants(uniform);
  if (!participants) return Reduce(value, nullptr, cluster, combine);
  const auto reduce = [&](Value mask) {
    return llvm::SmallVector<Value>{Reduce(value, mask, cluster, combine)};
  };
  const Value whole = arith::CmpIOp::create(builder_, Predicate::eq, participants, Mask(-1));
  return If(
      builder_, whole, value.getType(), [&] { return reduce(nullptr); },
      [&] { return reduce(participants); })[0];
}

}  // namespace kiln
