#ifndef KILN_SERVER_COMPILER_FRONT_OPENMP_H_
#define KILN_SERVER_COMPILER_FRONT_OPENMP_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Checks that the module's OpenMP regions can be translated, and that the request includes the file
// identities from which their kernels' names are derived.
LogicalResult CheckOpenMp(Session& session, mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_OPENMP_H_
