// A call to a function that the hardware or the driver supplies.
#ifndef KILN_TESTS_EXECUTOR_CALL_H_
#define KILN_TESTS_EXECUTOR_CALL_H_

#include <array>
#include <optional>
#include <string>

#include "llvm/IR/Instructions.h"
#include "tests/executor/memory.h"

namespace kiln::executor {

using Dimensions = std::array<unsigned, 3>;

// The state of one of NVIDIA's barriers in memory. A phase ends when `expected` threads have
// arrived and all the bytes that they announced have been copied.
struct MemoryBarrier {
  uint64_t expected;
  uint64_t pending;
  int64_t pending_bytes = 0;
  uint64_t phase = 0;
  // What has been released to the barrier so far, and up to the end of the last phase.
  Clock arrived;
  Clock completed;
};

// What all the threads of a running block share.
struct Block {
  Memory& memory;
  const llvm::DataLayout& layout;
  Dimensions grid_size;
  Dimensions size;
  unsigned wave_size;
  std::string chip;
  Dimensions id = {};
  Ordering ordering{wave_count()};
  // By their addresses.
  std::map<uint64_t, MemoryBarrier> memory_barriers;
  // What the block has printed, and the message that each AMD thread is putting together.
  std::string output;
  std::map<unsigned, std::pair<std::string, std::vector<uint64_t>>> messages;

  unsigned thread_count() const { return size[0] * size[1] * size[2]; }
  unsigned wave_count() const { return llvm::divideCeil(thread_count(), wave_size); }
};

// The call as one wave makes it: the lanes that have reached it together.
struct Call {
  struct Lane {
    // A lane that finds a barrier closed lets the others run. It then goes on, or repeats the call.
    enum class Next : uint8_t { kGoesOn, kYields, kTriesAgain };

    // The lane's number in its wave, and its thread's in the block.
    unsigned number;
    unsigned thread;
    Values arguments;
    Value result = nullptr;
    Next next = Next::kGoesOn;
  };

  Block& block;
  const llvm::CallInst& site;
  // The callee's name, or the text of inline assembly.
  llvm::StringRef name;
  // Its agent is the number of the wave.
  Accessor accessor;
  // The lanes of the wave that exist and have not returned.
  uint64_t live_lanes;
  std::vector<Lane> lanes;

  llvm::Type* type() const { return site.getType(); }

  uint64_t active_lanes() const {
    uint64_t mask = 0;
    for (const Lane& lane : lanes) mask |= uint64_t{1} << lane.number;
    return mask;
  }

  Lane& lane(uint64_t number) {
    const auto found = std::ranges::find(lanes, number, &Lane::number);
    if (found == lanes.end())
      Fail("lane " + llvm::Twine(number) + " is read, but is absent or takes no part");
    return *found;
  }

  // An operand that the instruction takes once for the wave, so it must be the same in every lane.
  uint64_t Uniform(size_t argument) const {
    for (const Lane& lane : lanes) {
      if (ToInteger(lane.arguments[argument]) != ToInteger(lanes[0].arguments[argument]))
        Fail("an operand differs between lanes");
    }
    return ToInteger(lanes[0].arguments[argument]);
  }

  // Gives each lane the result of `function`, which for a void call is null. Returns true.
  bool ForEach(llvm::function_ref<Value(const Lane&)> function) {
    for (Lane& lane : lanes) lane.result = function(lane);
    return true;
  }
  bool ForEachInteger(llvm::function_ref<uint64_t(const Lane&)> function) {
    return ForEach([&](const Lane& lane) { return FromInteger(type(), function(lane)); });
  }

  unsigned ThreadId(const Lane& lane, unsigned axis) const {
    const Dimensions& size = block.size;
    return std::array{lane.thread % size[0], lane.thread / size[0] % size[1],
                      lane.thread / size[0] / size[1]}[axis];
  }

  Value Load(llvm::Type* type, Value pointer, uint64_t alignment) {
    const uint64_t size = block.layout.getTypeStoreSize(type);
    return Decode(type, block.memory.Access(pointer, size, alignment, /*write=*/false, accessor),
                  block.layout);
  }
  void Store(Value value, Value pointer, uint64_t alignment) {
    const uint64_t size = block.layout.getTypeStoreSize(value->getType());
    Encode(value, block.memory.Access(pointer, size, alignment, /*write=*/true, accessor),
           block.layout);
  }
};

// Each makes the call and returns true if it knows the callee.
bool CallNvidia(Call& call);
bool CallNvidiaMatrix(Call& call);
bool CallNvidiaTransfer(Call& call);
bool CallAmd(Call& call);
bool CallAmdAcrossLanes(Call& call);
bool CallAmdMatrix(Call& call);
bool CallAmdTransfer(Call& call);
bool CallSmallFloat(Call& call);
bool CallMath(Call& call);
bool CallGeneric(Call& call);

// The value that an atomic operation leaves in memory.
Value Combine(llvm::AtomicRMWInst::BinOp operation, Value old, Value operand);

// C's printf. `next` gives the next argument, of that many bytes.
std::string Format(const std::string& format, Memory& memory,
                   llvm::function_ref<uint64_t(unsigned)> next);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_CALL_H_
