// gpu.warp_execute_on_lane_0, for which MLIR has no pass.
#ifndef KILN_SERVER_COMPILER_LOWER_SINGLE_LANE_H_
#define KILN_SERVER_COMPILER_LOWER_SINGLE_LANE_H_

#include "server/compiler/lower/wave.h"

namespace kiln {

// Moves the region into a branch that only lane 0 takes, and gives the operation's results.
// Values cross the region's border by shuffles, so no shared memory is needed. The operation's
// lanes must be consecutive lanes of one wave.
llvm::SmallVector<mlir::Value> RunOnFirstLane(Wave& wave, Builder& builder,
                                              mlir::gpu::WarpExecuteOnLane0Op op);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_SINGLE_LANE_H_
