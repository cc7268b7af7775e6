#ifndef KILN_SERVER_COMPILER_LOWER_MEMORY_H_
#define KILN_SERVER_COMPILER_LOWER_MEMORY_H_

#include "mlir/IR/BuiltinTypes.h"

namespace kiln {

// Whether the memref is in shared memory, or on a thread's stack.
bool IsShared(mlir::BaseMemRefType type);
bool IsPrivate(mlir::BaseMemRefType type);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_MEMORY_H_
