// Compiling the kernels of one module side by side.
//
// Both functions give the very text that one thread would, and leave `module` as it is.
// They give nothing unless the session has threads to spare, the kernels turn out to be
// independent, and LLVM has no complaint; the caller then compiles the module whole.
#ifndef KILN_SERVER_COMPILER_PARTS_H_
#define KILN_SERVER_COMPILER_PARTS_H_

#include <optional>
#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// For a module that is optimized already.
std::optional<std::string> GenerateInParts(Session& session, const llvm::Module& module,
                                           const Backend& backend);

// For one that is only linked.
//
// What is inlined, and in what form, depends on all the callers. So each thread takes the
// whole module as far as inlining, and from there on passes over the others' kernels. If
// in the end nothing is called and no variable is used, those could have had no effect.
std::optional<std::string> OptimizeAndGenerateInParts(Session& session, const llvm::Module& module,
                                                      const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PARTS_H_
