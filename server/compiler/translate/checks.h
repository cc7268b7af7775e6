// Checks for mistakes that would make LLVM crash, or silently produce a wrong object.
#ifndef KILN_SERVER_COMPILER_TRANSLATE_CHECKS_H_
#define KILN_SERVER_COMPILER_TRANSLATE_CHECKS_H_

#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/ir/kernels.h"

namespace kiln {

// Checks IR from the user, and runs LLVM's verifier on it.
LogicalResult CheckModule(Session& session, const llvm::Module& module, const Backend& backend,
                          Locator& locator);

// Checks that each call matches the type and calling convention of the function that it was linked
// to.
LogicalResult CheckCalls(Session& session, const llvm::Module& module, Locator& locator);

// Reports each symbol whose name or type the assembler would reject.
void CheckSymbols(const llvm::Module& module, const Backend& backend, Locator& locator);

// Reports each symbol that is used, and that neither the module nor the driver defines.
void ReportUndefined(const llvm::Module& module, const Backend& backend, v1::Severity severity,
                     Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_CHECKS_H_
