#ifndef KILN_SERVER_COMPILER_FRONT_LAUNCHES_H_
#define KILN_SERVER_COMPILER_FRONT_LAUNCHES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Starts an error at the launch, with a note at `kernel` unless that is null.
mlir::InFlightDiagnostic RejectLaunch(mlir::gpu::LaunchFuncOp launch, mlir::Operation* kernel);

// Checks every gpu.launch_func under `root`, at any depth and in linear time: its
// kernel exists, will be in the object, and takes the arguments that it is given.
LogicalResult CheckLaunches(mlir::Operation* root);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_LAUNCHES_H_
