#ifndef KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_
#define KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_

#include <memory>

#include "llvm/IR/Module.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Translates lowered MLIR to LLVM IR. Returns null after an error.
std::unique_ptr<llvm::Module> Translate(Session& session, mlir::gpu::GPUModuleOp module,
                                        const Backend& backend, llvm::LLVMContext& context);

// Sets the triple and data layout of `module` to those of the backend's target, applies the
// request's options, and checks the module. Rejects IR for another architecture and, with
// `checks_layout`, IR whose data layout is incompatible with the target's.
LogicalResult Retarget(Session& session, llvm::Module& module, Backend& backend, bool checks_layout,
                       Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_TRANSLATE_H_
