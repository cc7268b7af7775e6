#ifndef KILN_SERVER_COMPILER_FRONT_BUNDLES_H_
#define KILN_SERVER_COMPILER_FRONT_BUNDLES_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Decides which of the module's units share a bundle. The module's units must be the last ones in
// `plan`, one for each of its targets. For EMIT_MLIR, warns about targets whose code the host
// program will lack.
void PlanBundles(Session& session, mlir::gpu::GPUModuleOp module, task::Plan& plan);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_BUNDLES_H_
