#ifndef KILN_SERVER_COMPILER_PASSES_CODEGEN_H_
#define KILN_SERVER_COMPILER_PASSES_CODEGEN_H_

#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// The module's assembly. Where the session has threads to spare and the kernels are
// independent, they are compiled side by side, into the very same text.
std::string GenerateCode(Session& session, llvm::Module& module, const Backend& backend,
                         llvm::TargetMachine& machine);

// For a module on which code generation has failed: the first instruction that fails
// even when it is compiled alone, or null.
const llvm::Instruction* FindUnsupported(Session& session, llvm::Module& module,
                                         const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PASSES_CODEGEN_H_
