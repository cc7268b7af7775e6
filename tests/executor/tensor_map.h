// What NVIDIA's tensor memory accelerator (TMA) is told of a tensor in global memory. The real
// encoding is not public, so the executor's driver writes this one into the same 128 bytes.
#ifndef KILN_TESTS_EXECUTOR_TENSOR_MAP_H_
#define KILN_TESTS_EXECUTOR_TENSOR_MAP_H_

#include <array>
#include <cstdint>

namespace kiln::executor {

// Each array has the innermost dimension first.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5;

  uint64_t address;
  // In bytes, so the first is the size of an element.
  std::array<uint64_t, kMaxRank> strides;
  std::array<uint32_t, kMaxRank> sizes;
  // The part that one instruction copies.
  std::array<uint32_t, kMaxRank> box;
  uint32_t rank;
  // The length of a swizzled row in bytes, or 16 for none.
  uint32_t swizzle_bytes;
};
static_assert(sizeof(TensorMap) <= 128);

// A swizzle moves pieces of 16 bytes within a row, by the bits of the address from bit 7 on.
inline uint64_t Swizzle(uint64_t address, uint64_t row_bytes) {
  return address ^ (address >> 3 & (row_bytes - 16));
}

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_TENSOR_MAP_H_
