#ifndef KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_
#define KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_

#include "server/compiler/runtime/session.h"

namespace kiln {

// Rejects the operations under `root` that would crash MLIR's own verifiers.
LogicalResult GuardVerifier(mlir::Operation* root);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_VERIFIER_GUARD_H_
