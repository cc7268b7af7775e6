// NVIDIA's barriers in memory (mbarrier) and its tensor copies (TMA), from the PTX manual. MLIR
// makes an intrinsic of most, and inline assembly of those that have a predicate or a loop.
#include <cstring>

#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/call.h"
#include "tests/executor/tensor_map.h"
#include "tests/executor/tile_copy.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;

constexpr int64_t kMaxCount = (1 << 20) - 1;

// The operands of inline assembly in the order that its text names them, without the predicate.
Values OperandsInText(const Call& call, const Lane& lane) {
  Values operands;
  llvm::StringRef rest = call.name.starts_with("@") ? call.name.split(' ').second : call.name;
  for (unsigned number = 0; rest = rest.split('$').second, !rest.consumeInteger(10, number);)
    operands.push_back(lane.arguments[number]);
  return operands;
}

// Using a barrier counts as an atomic read, so that it races only with the barrier's set-up.
MemoryBarrier& BarrierAt(Call& call, Value pointer) {
  Accessor by = call.accessor;
  by.atomic = true;
  call.block.memory.Access(ToInteger(pointer), 8, 8, kSharedSpace, /*write=*/false, by);
  const auto found = call.block.memory_barriers.find(ToInteger(pointer));
  if (found == call.block.memory_barriers.end()) Fail("the mbarrier is not initialized");
  return found->second;
}

void Initialize(Call& call, Value pointer, uint64_t count) {
  if (count < 1 || count > kMaxCount) Fail("the mbarrier's count is out of range");
  call.block.memory.Access(ToInteger(pointer), 8, 8, kSharedSpace, /*write=*/true, call.accessor);
  call.block.memory_barriers[ToInteger(pointer)] = {.expected = count, .pending = count};
}

void EndPhaseIfComplete(MemoryBarrier& barrier) {
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.completed = barrier.arrived;
}

// Returns the token, which here is the number of the phase.
uint64_t Arrive(Call& call, MemoryBarrier& barrier, uint64_t count) {
  if (count > barrier.pending) Fail("more threads arrive than the mbarrier expects");
  const uint64_t phase = barrier.phase;
  call.block.ordering.Release(call.accessor.agent, barrier.arrived);
  barrier.pending -= count;
  EndPhaseIfComplete(barrier);
  return phase;
}

// Whether the phase with this parity has ended, for the current phase or the one before it.
bool HasEnded(Call& call, const MemoryBarrier& barrier, uint64_t parity) {
  if (barrier.phase % 2 == parity) return false;
  call.block.ordering.Acquire(call.accessor.agent, barrier.completed);
  return true;
}

// `name` is what follows "mbarrier.". Returns the result as an integer, if the call has one.
uint64_t UseBarrier(Call& call, Lane& lane, llvm::StringRef name, Arguments operands) {
  if (name.starts_with("init")) {
    Initialize(call, operands[0], ToInteger(operands[1]));
    return 0;
  }
  MemoryBarrier& barrier = BarrierAt(call, operands[0]);
  if (name.starts_with("arrive.expect")) {
    barrier.pending_bytes += static_cast<int64_t>(ToInteger(operands[1]));
    if (barrier.pending_bytes > kMaxCount) Fail("the mbarrier expects too many bytes");
    return Arrive(call, barrier, 1);
  }
  if (name.starts_with("arrive.noComplete")) {
    const uint64_t token = Arrive(call, barrier, ToInteger(operands[1]));
    if (token != barrier.phase) Fail("an arrival that must not complete the phase completes it");
    return token;
  }
  if (name == "arrive.shared") return Arrive(call, barrier, 1);
  if (name.starts_with("test.wait.scope")) {
    const uint64_t token = ToInteger(operands[1]);
    if (barrier.phase - token > 1) Fail("the token is not of this phase or the one before");
    if (HasEnded(call, barrier, token % 2)) return 1;
    lane.next = Lane::Next::kYields;
    return 0;
  }
  if (!name.starts_with("try_wait.parity")) Fail("the executor lacks this use of an mbarrier");
  // The assembly is a loop that tries until it succeeds.
  if (!HasEnded(call, barrier, ToInteger(operands[1]))) lane.next = Lane::Next::kTriesAgain;
  return 0;
}

TensorMap ReadTensorMap(Call& call, Value pointer) {
  TensorMap map = {};
  std::memcpy(&map, call.block.memory.Access(pointer, 128, 64, /*write=*/false, call.accessor),
              sizeof map);
  if (map.rank < 1 || map.rank > TensorMap::kMaxRank) Fail("this is no tensor map");
  return map;
}

// Returns the number of bytes. The coordinates start with the innermost.
uint64_t CopyBox(Call& call, const Accessor& by, bool loads, Value tile, Value map_pointer,
                 Arguments coordinates) {
  const TensorMap map = ReadTensorMap(call, map_pointer);
  if (coordinates.size() != map.rank) Fail("the tensor map has another rank");
  if (ToInteger(tile) % 128 != 0) Fail("the tile is under-aligned");
  TileCopy copy = {map.address};
  for (unsigned i = 0; i < map.rank; ++i) {
    const auto first = static_cast<int32_t>(ToInteger(coordinates[i]));
    if (first < 0 && !loads) Fail("a store starts at a negative coordinate");
    if (i == 0 && first * map.strides[0] % 16 != 0) Fail("the box is under-aligned in its tensor");
    copy.AddAxis(map.sizes[i], map.strides[i], first, map.box[i]);
  }
  return copy.Run(call.block.memory, by, loads, [&](uint64_t offset) {
    return Swizzle(ToInteger(tile) + offset, map.swizzle_bytes);
  });
}

// A load reports its bytes to a barrier.
void LoadBox(Call& call, Value tile, Value map, Arguments coordinates, Value barrier_pointer) {
  MemoryBarrier& barrier = BarrierAt(call, barrier_pointer);
  const Accessor transfer = call.block.ordering.StartTransfer(call.accessor.agent);
  barrier.pending_bytes -=
      static_cast<int64_t>(CopyBox(call, transfer, /*loads=*/true, tile, map, coordinates));
  barrier.arrived.Join(*transfer.clock);
  EndPhaseIfComplete(barrier);
}

// A store joins its thread's open group.
void StoreBox(Call& call, const Lane& lane, Value tile, Value map, Arguments coordinates) {
  const Accessor transfer = call.block.ordering.StartTransfer(call.accessor.agent);
  CopyBox(call, transfer, /*loads=*/false, tile, map, coordinates);
  call.block.ordering.Count(Counter::kBulkCopies, lane.thread, transfer);
}

// `name` is what follows "cp.async.bulk.". An intrinsic ends with options for clusters and caches.
void CopyInBulk(Call& call, const Lane& lane, llvm::StringRef name, Arguments operands) {
  Ordering& ordering = call.block.ordering;
  if (name == "commit.group") {
    ordering.CloseGroup(Counter::kBulkCopies, lane.thread);
  } else if (name.starts_with("wait.group")) {
    ordering.WaitForGroups(Counter::kBulkCopies, lane.thread, call.accessor.agent,
                           ToInteger(operands[0]));
  } else if (name.starts_with("tensor.g2s.tile") && ToInteger(operands.take_back(3)[0]) == 0) {
    LoadBox(call, operands[0], operands[2], operands.drop_front(3).drop_back(5), operands[1]);
  } else if (name.starts_with("tensor.s2g.tile")) {
    StoreBox(call, lane, operands[0], operands[1], operands.drop_front(2).drop_back(2));
  } else if (name.contains(".global.mbarrier::complete_tx::bytes ")) {
    LoadBox(call, operands[0], operands[1], operands.drop_front(2).drop_back(), operands.back());
  } else if (name.contains(".global.shared::cta.bulk_group ")) {
    StoreBox(call, lane, operands.back(), operands[0], operands.drop_front().drop_back());
  } else {
    Fail("the executor lacks this bulk copy");
  }
}

}  // namespace

bool CallNvidiaTransfer(Call& call) {
  const llvm::StringRef name = call.name;
  const bool is_assembly = call.site.isInlineAsm();
  if (!is_assembly && !name.starts_with("llvm.nvvm.")) return false;
  // The executor does not tell the paths to memory apart, so it needs no fence between them.
  if (name.contains("fence.proxy.async")) return true;
  const llvm::StringRef copy = name.split("cp.async.bulk.").second;
  const llvm::StringRef barrier = name.split("mbarrier.").second;
  // Prefetching or fencing a tensor map changes nothing, but it must be one.
  const bool touches_map = name.contains("prefetch.tensormap") || name.contains("proxy.tensormap");
  if (copy.empty() && barrier.empty() && !touches_map) return false;
  for (Lane& lane : call.lanes) {
    if (unsigned predicate = 0; name.starts_with("@$") &&
                                !name.substr(2).split(' ').first.getAsInteger(10, predicate) &&
                                ToInteger(lane.arguments[predicate]) == 0)
      continue;
    const Values operands = is_assembly ? OperandsInText(call, lane) : lane.arguments;
    if (touches_map) {
      ReadTensorMap(call, operands[0]);
    } else if (!copy.empty()) {
      CopyInBulk(call, lane, copy, operands);
    } else if (const uint64_t result = UseBarrier(call, lane, barrier, operands);
               !call.type()->isVoidTy()) {
      lane.result = FromInteger(call.type(), result);
    }
  }
  return true;
}

}  // namespace kiln::executor
