#include "tests/executor/tile_copy.h"

#include <cstring>
#include <numeric>

#include "server/compiler/ir/address_spaces.h"

namespace kiln::executor {

void TileCopy::AddAxis(uint64_t size, uint64_t stride, int64_t first, uint64_t count) {
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  axes.push_back({size, stride, std::move(positions)});
}

uint64_t TileCopy::Run(Memory& memory, const Accessor& by, bool loads,
                       llvm::function_ref<uint64_t(uint64_t)> place) const {
  const uint64_t size = axes[0].stride;
  uint64_t count = 1;
  for (const Axis& axis : axes) count *= axis.positions.size();
  for (uint64_t element = 0; element < count; ++element) {
    uint64_t address = tensor;
    uint64_t rest = element;
    bool inside = true;
    for (const Axis& axis : axes) {
      // A negative position wraps around, and so is outside too.
      const auto position = static_cast<uint64_t>(axis.positions[rest % axis.positions.size()]);
      rest /= axis.positions.size();
      inside = inside && position < axis.size;
      address += position * axis.stride;
    }
    uint8_t* shared = memory.Access(place(element * size), size, size, kSharedSpace, loads, by);
    if (inside) {
      uint8_t* global = memory.Access(address, size, size, kGlobalSpace, !loads, by);
      std::memcpy(loads ? shared : global, loads ? global : shared, size);
    } else if (loads) {
      std::memset(shared, 0, size);
    }
  }
  return count * size;
}

}  // namespace kiln::executor
