// Copies a tile between a tensor in global memory and shared memory, as both vendors' hardware
// does.
#ifndef KILN_TESTS_EXECUTOR_TILE_COPY_H_
#define KILN_TESTS_EXECUTOR_TILE_COPY_H_

#include "tests/executor/memory.h"

namespace kiln::executor {

struct TileCopy {
  struct Axis {
    // The tensor's size, and the bytes from one position to the next.
    uint64_t size;
    uint64_t stride;
    // The positions that the tile takes, in their order in shared memory.
    std::vector<int64_t> positions;
  };

  void AddAxis(uint64_t size, uint64_t stride, int64_t first, uint64_t count);

  // `place` gives the address in shared memory for a byte's offset in the dense tile. A load gives
  // zeros for what is outside the tensor, and a store drops it. Returns the tile's size in bytes.
  uint64_t Run(Memory& memory, const Accessor& by, bool loads,
               llvm::function_ref<uint64_t(uint64_t)> place) const;

  uint64_t tensor;
  // The innermost comes first. Its stride is the size of an element.
  std::vector<Axis> axes;
};

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_TILE_COPY_H_
