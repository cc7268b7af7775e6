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

// What all the threads of a running block share.
struct Block {
  Memory& memory;
  const llvm::DataLayout& layout;
  Dimensions grid_size;
  Dimensions size;
  unsigned wave_size;
  std::string chip;
  Dimensions id = {};
  // What the block has printed, and the message that each AMD thread is putting together.
  std::string output;
  std::map<unsigned, std::pair<std::string, std::vector<uint64_t>>> messages;

  unsigned thread_count() const { return size[0] * size[1] * size[2]; }
};

// The call as one wave makes it: the lanes that have reached it together.
struct Call {
  struct Lane {
    // In the wave, and in the block.
    unsigned number;
    unsigned thread;
    Values arguments;
    Value result = nullptr;
  };

  Block& block;
  const llvm::CallInst& site;
  // The callee's name, or the text of inline assembly.
  llvm::StringRef name;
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

inline Value Advance(Value pointer, uint64_t bytes) {
  return FromInteger(pointer->getType(), ToInteger(pointer) + bytes);
}

// Each makes the call and returns true if it knows the callee.
bool CallGeneric(Call& call);
bool CallMath(Call& call);
bool CallNvidia(Call& call);
bool CallAmd(Call& call);
bool CallMatrix(Call& call);

// The value that an atomic operation leaves in memory.
Value Combine(llvm::AtomicRMWInst::BinOp operation, Value old, Value operand);

// C's printf. `next` gives the next argument, of that many bytes.
std::string Format(const std::string& format, Memory& memory,
                   llvm::function_ref<uint64_t(unsigned)> next);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_CALL_H_
