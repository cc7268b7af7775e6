#include "server/compiler/front/launch_sizes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "server/compiler/front/launches.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
// The sizes in x, y and z. A size that is not a constant is nullopt.
using Sizes = std::array<std::optional<int64_t>, 3>;

Sizes ConstantsOf(gpu::KernelDim3 sizes) {
  return {mlir::getConstantIntValue(sizes.x), mlir::getConstantIntValue(sizes.y),
          mlir::getConstantIntValue(sizes.z)};
}

LogicalResult CheckAxes(gpu::LaunchFuncOp launch, mlir::Operation* kernel, const Backend& backend,
                        const char* what, const Sizes& sizes, const std::array<int64_t, 3>& limits,
                        mlir::DenseI32ArrayAttr declared) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!sizes[axis]) continue;
    const std::string fact = std::string("the ") + what + " has " + std::to_string(*sizes[axis]) +
                             " in " + "xyz"[axis] + ", and ";
    // A grid size of 0 is allowed, because the runtimes skip a launch with no blocks.
    if (*sizes[axis] < (what == llvm::StringRef("grid") ? 0 : 1) || *sizes[axis] > limits[axis]) {
      return RejectLaunch(launch, nullptr)
             << fact << backend.label << " allows 1 to " << limits[axis];
    }
    const int64_t wanted = declared && axis < declared.size() ? declared[axis] : 1;
    if (declared && *sizes[axis] != wanted)
      return RejectLaunch(launch, kernel) << fact << "the kernel declares " << wanted;
  }
  return success();
}

}  // namespace

FailureOr<int64_t> CheckLaunchSizes(gpu::LaunchFuncOp launch, mlir::Operation* kernel,
                                    const Backend& backend) {
  const LaunchLimits& limits = backend.limits;
  const BlockSizes declared = backend.DeclaredBlockSizes(kernel);
  const Sizes block = ConstantsOf(launch.getBlockSizeOperandValues());
  if (failed(CheckAxes(launch, kernel, backend, "grid",
                       ConstantsOf(launch.getGridSizeOperandValues()), limits.grid,
                       KnownGridSize(kernel))) ||
      failed(CheckAxes(launch, kernel, backend, "block", block, limits.block,
                       KnownBlockSize(kernel))) ||
      failed(CheckAxes(launch, kernel, backend, "block", block, limits.block, declared.exact))) {
    return failure();
  }
  // This is a lower bound if a size is not a constant.
  const int64_t threads = block[0].value_or(1) * block[1].value_or(1) * block[2].value_or(1);
  const auto reject_block = [&](mlir::Operation* note_at) {
    return RejectLaunch(launch, note_at) << "the block has " << threads << " threads, and ";
  };
  if (threads > kMaxBlockSize)
    return reject_block(nullptr) << backend.label << " allows " << kMaxBlockSize;
  if (threads > declared.most ||
      (threads < declared.least && !llvm::is_contained(block, std::nullopt))) {
    return reject_block(kernel) << "the kernel allows " << declared.least << " to "
                                << declared.most;
  }
  if (launch.hasClusterSize() && !limits.has_clusters)
    return RejectLaunch(launch, nullptr) << backend.label << " has no clusters of blocks";
  const mlir::Value shared = launch.getDynamicSharedMemorySize();
  if (const int64_t bytes = shared ? mlir::getConstantIntValue(shared).value_or(0) : 0;
      bytes < 0 || bytes > limits.shared_bytes) {
    return RejectLaunch(launch, nullptr)
           << "it asks for " << bytes << " bytes of shared memory, and " << backend.label << " has "
           << limits.shared_bytes;
  }
  return threads;
}

}  // namespace kiln
