// A GPU's memory, which fails any access that the hardware would not define.
//
// All address spaces share one range of addresses, so a cast between them changes nothing.
#ifndef KILN_TESTS_EXECUTOR_MEMORY_H_
#define KILN_TESTS_EXECUTOR_MEMORY_H_

#include <cstdlib>
#include <map>
#include <memory>
#include <string>

#include "tests/executor/values.h"

namespace kiln::executor {

// Who makes an access.
struct Accessor {
  unsigned wave = 0;
  // Counts the barriers that the block has passed, from 1. 0 is the host.
  unsigned phase = 0;
  bool atomic = false;
};

class Memory {
 public:
  // The address is aligned as asked and no better, so that a wider access fails. The bytes
  // of shared and private memory start as junk.
  uint64_t Allocate(uint64_t size, uint64_t alignment, unsigned space);
  void Free(uint64_t address) { allocations_.erase(address); }

  // `space` is that of the pointer.
  uint8_t* Access(uint64_t address, uint64_t size, uint64_t alignment, unsigned space, bool write,
                  const Accessor& by);
  uint8_t* Access(Value pointer, uint64_t size, uint64_t alignment, bool write,
                  const Accessor& by) {
    return Access(ToInteger(pointer), size, alignment, pointer->getType()->getPointerAddressSpace(),
                  write, by);
  }

  std::string ReadString(uint64_t address);

 private:
  // The last write to a byte of shared memory, and the reads since the last barrier.
  struct History {
    Accessor writer;
    unsigned read_phase = 0;
    uint32_t reading_waves = 0;
  };

  struct Allocation {
    uint64_t size;
    unsigned space;
    std::unique_ptr<uint8_t[], decltype(&std::free)> bytes;
    std::vector<History> history;
  };

  std::map<uint64_t, Allocation> allocations_;
  // Pointers to shared and private memory can have only 32 bits.
  uint64_t next_near_ = 1 << 16;
  uint64_t next_far_ = uint64_t{1} << 40;
};

// A value of any type, as it lies in memory.
Value Decode(llvm::Type* type, const uint8_t* bytes, const llvm::DataLayout& layout);
void Encode(Value value, uint8_t* bytes, const llvm::DataLayout& layout);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_MEMORY_H_
