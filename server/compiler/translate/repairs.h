// LLVM IR that either vendor's back end would turn into the wrong code.
#ifndef KILN_SERVER_COMPILER_TRANSLATE_REPAIRS_H_
#define KILN_SERVER_COMPILER_TRANSLATE_REPAIRS_H_

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// A buffer of no size in shared memory is one whose size the launch gives. Unless it is
// external, the optimizer drops stores to it and the assembler puts other buffers inside it.
void MakeDynamicSharedExternal(llvm::Module& module);

// Marks each function that reaches a barrier or another operation across threads, so that the
// optimizer does not move or copy the calls to it.
void MarkConvergent(llvm::Module& module);

// Aligns each variable for every access that the optimized module makes to it.
void AlignVariables(llvm::Module& module, const Backend& backend);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_REPAIRS_H_
