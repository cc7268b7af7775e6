// Dividing a module, so that its kernels are compiled side by side and cached apart.
//
// The division depends on the module alone, and each kernel gets the code that it would in the
// whole module. That is certain only for kernels that call nothing and use no variable but in
// shared memory: a call or an address is encoded by where things lie in the object. A module
// with any other kernel stays whole.
//
// A module that is like this from the start is divided before it is optimized, since the optimizer
// then has nothing to learn across kernels; leaves.h says which calls are allowed. Any other module
// is optimized whole, and gets a second chance once its calls are inlined.
#ifndef KILN_SERVER_COMPILER_PIECES_H_
#define KILN_SERVER_COMPILER_PIECES_H_

#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

struct DivisionOptions {
  bool is_optimized;
  // Adds a last piece that is the whole module, for its assembly.
  bool with_assembly;
};

// Gives no pieces if the module stays whole. Otherwise it calls `before_moving`, and then moves the
// kernels out of the module, which is of no more use.
std::vector<task::Piece> Divide(Session& session, llvm::Module& module, const Backend& backend,
                                const DivisionOptions& options,
                                llvm::function_ref<void()> before_moving);

// Runs a Piece task.
LogicalResult RunPiece(Session& session, const task::Piece& piece);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PIECES_H_
