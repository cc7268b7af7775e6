// IR to bytes.
#ifndef KILN_SERVER_COMPILER_RUNTIME_SERIALIZE_H_
#define KILN_SERVER_COMPILER_RUNTIME_SERIALIZE_H_

#include <string>

#include "llvm/IR/Module.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Operation.h"

namespace kiln {

std::string ToBytecode(mlir::Operation* op, mlir::FallbackAsmResourceMap* resources = nullptr);

// With `for_reloading`, the order of use lists is preserved, because it affects some passes, and
// the symbol table for linkers is omitted.
std::string ToBitcode(const llvm::Module& module, bool for_reloading = false);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_SERIALIZE_H_
