// Dividing an optimized module, so that its kernels are compiled side by side and cached apart.
//
// The division depends on the module alone, and each kernel gets the code that it would in the
// whole module. That is certain only for kernels that call nothing and use no variable but in
// shared memory: a call or an address is encoded by where things lie in the object. A module
// with any other kernel stays whole.
#ifndef KILN_SERVER_COMPILER_PIECES_H_
#define KILN_SERVER_COMPILER_PIECES_H_

#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Gives no pieces if the module stays whole. Otherwise it is left in ruins. With `with_assembly`
// the last piece is the whole module, for its assembly.
std::vector<task::Piece> Divide(Session& session, llvm::Module& module, const Backend& backend,
                                bool with_assembly);

// Runs a Piece task.
LogicalResult RunPiece(Session& session, const task::Piece& piece);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PIECES_H_
