#ifndef KILN_SERVER_COMPILER_PASSES_CODEGEN_H_
#define KILN_SERVER_COMPILER_PASSES_CODEGEN_H_

#include <optional>
#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// The module's assembly, with its kernels compiled side by side into the very text that
// one code generator would give. Gives nothing unless the session has threads to spare, the
// kernels are independent, and LLVM has no complaint.
std::optional<std::string> GenerateInParts(Session& session, const llvm::Module& module,
                                           const Backend& backend);

// For a module on which code generation has failed: the first instruction that fails
// even when it is compiled alone, or null.
const llvm::Instruction* FindUnsupported(Session& session, llvm::Module& module,
                                         const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PASSES_CODEGEN_H_
