#ifndef KILN_SERVER_COMPILER_LOWER_LOWER_H_
#define KILN_SERVER_COMPILER_LOWER_LOWER_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Lowers whatever in `module` cannot yet be translated for the backend's chip. A
// module that is lowered already gets only the vendor's `Finish`.
LogicalResult Lower(Session& session, mlir::gpu::GPUModuleOp module, const Backend& backend,
                    Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_LOWER_H_
