#ifndef KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_
#define KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Checks the sizes that are constants against what `kernel` declares and the chip allows. Gives
// the fewest threads that the block can have.
FailureOr<int64_t> CheckLaunchSizes(mlir::gpu::LaunchFuncOp launch, mlir::Operation* kernel,
                                    const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_
