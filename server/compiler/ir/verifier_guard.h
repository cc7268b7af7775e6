#ifndef KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_
#define KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_

#include "server/compiler/runtime/session.h"

namespace kiln {

// Refuses the operations under `root` that MLIR's own verifiers would crash on.
LogicalResult GuardVerifier(mlir::Operation* root);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_
