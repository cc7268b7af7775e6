#ifndef KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_
#define KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Checks the launch's constant sizes against what `kernel` declares and what the chip allows.
// Returns a lower bound on the number of threads in a block.
FailureOr<int64_t> CheckLaunchSizes(mlir::gpu::LaunchFuncOp launch, mlir::Operation* kernel,
                                    const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_LAUNCH_SIZES_H_
