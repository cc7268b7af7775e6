// The limits that a kernel or a chip puts on launch sizes.
#ifndef KILN_SERVER_COMPILER_BACKEND_LAUNCH_LIMITS_H_
#define KILN_SERVER_COMPILER_BACKEND_LAUNCH_LIMITS_H_

#include <array>
#include <cstdint>

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace kiln {

// The most threads in a block, on both vendors' chips.
inline constexpr int64_t kMaxBlockSize = 1024;

// What a kernel declares about its blocks.
struct BlockSizes {
  // The required block shape, or null if any shape is allowed.
  mlir::DenseI32ArrayAttr exact;
  // The minimum and maximum number of threads.
  int64_t least = 1;
  int64_t most = kMaxBlockSize;
};

struct LaunchLimits {
  std::array<int64_t, 3> block;
  std::array<int64_t, 3> grid;
  // The limit for each block on static and dynamic shared memory together.
  int64_t shared_bytes;
  bool has_clusters = false;
};

inline int64_t ThreadCount(llvm::ArrayRef<int32_t> sizes) {
  uint64_t count = 1;
  for (const int32_t size : sizes) count = llvm::SaturatingMultiply<uint32_t>(count, size);
  return static_cast<int64_t>(count);
}

// The gpu dialect's own declaration of a function's block size or grid size, or null.
inline mlir::DenseI32ArrayAttr KnownSize(mlir::Operation* function, const std::string& name) {
  const auto own = function->getAttrOfType<mlir::DenseI32ArrayAttr>(name);
  return own ? own : function->getAttrOfType<mlir::DenseI32ArrayAttr>("gpu." + name);
}
inline mlir::DenseI32ArrayAttr KnownBlockSize(mlir::Operation* function) {
  return KnownSize(function, "known_block_size");
}
inline mlir::DenseI32ArrayAttr KnownGridSize(mlir::Operation* function) {
  return KnownSize(function, "known_grid_size");
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_LAUNCH_LIMITS_H_
