#ifndef KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_
#define KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_

#include <memory>

#include "llvm/IR/Module.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Lowered MLIR to LLVM IR. Gives null after an error.
std::unique_ptr<llvm::Module> Translate(Session& session, mlir::gpu::GPUModuleOp module,
                                        const Backend& backend, llvm::LLVMContext& context);

// Makes `module` one for the backend's target, with the request's options, and
// checks it. IR that names another triple is refused, and with `checks_layout` so is IR whose data
// layout cannot be honoured.
LogicalResult Retarget(Session& session, llvm::Module& module, Backend& backend, bool checks_layout,
                       Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_
