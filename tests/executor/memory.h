// A GPU's memory, which fails any access that the hardware would not define.
//
// All address spaces share one range of addresses, so a cast between them changes nothing.
#ifndef KILN_TESTS_EXECUTOR_MEMORY_H_
#define KILN_TESTS_EXECUTOR_MEMORY_H_

#include <cstdlib>
#include <map>
#include <memory>
#include <string>

#include "tests/executor/ordering.h"
#include "tests/executor/values.h"

namespace kiln::executor {

// AMD's pointer into a buffer has the offset in its lowest 32 bits. The executor keeps the buffer's
// address and its size in the two words of 64 bits above that.
inline constexpr unsigned kBufferPointerBits = 160;

class Memory {
 public:
  // The address is aligned as asked and no better, so that a wider access fails. The bytes
  // of shared and private memory start as junk.
  uint64_t Allocate(uint64_t size, uint64_t alignment, unsigned space);
  void Free(uint64_t address) { allocations_.erase(address); }
  void FreeAllShared();

  // `space` is that of the pointer.
  uint8_t* Access(uint64_t address, uint64_t size, uint64_t alignment, unsigned space, bool write,
                  const Accessor& by);
  // This also takes a pointer into a buffer. Past its end, a read gives 0 and a write is dropped.
  uint8_t* Access(Value pointer, uint64_t size, uint64_t alignment, bool write, const Accessor& by);

  std::string ReadString(uint64_t address);

 private:
  // One access to a byte of shared memory, at a time of its agent's clock.
  struct Visit {
    unsigned agent = 0;
    unsigned time = 0;
    bool atomic = false;
  };

  // The last write to such a byte, and the reads since then that a write could still race with.
  struct History {
    // Returns false if the access races with an earlier one.
    bool Add(bool write, const Accessor& by);

    Visit writer;
    std::vector<Visit> readers;
  };

  struct Allocation {
    uint64_t size;
    unsigned space;
    std::unique_ptr<uint8_t[], decltype(&std::free)> bytes;
    std::vector<History> history;
  };

  std::map<uint64_t, Allocation> allocations_;
  // A tile's descriptor has only 18 bits for an address in shared memory, and a pointer to private
  // memory can have only 32.
  static constexpr uint64_t kFirstShared = 1 << 12;
  uint64_t next_shared_ = kFirstShared;
  uint64_t next_private_ = 1 << 24;
  uint64_t next_global_ = uint64_t{1} << 40;
  // Where accesses past the end of a buffer go.
  std::vector<uint8_t> nowhere_;
};

// `pointer` moved on by some bytes.
Value Advance(Value pointer, uint64_t bytes);

// A value of any type, as it lies in memory.
Value Decode(llvm::Type* type, const uint8_t* bytes, const llvm::DataLayout& layout);
void Encode(Value value, uint8_t* bytes, const llvm::DataLayout& layout);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_MEMORY_H_
