// The attributes by which a kernel in MLIR says what blocks it can run in.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_

#include "server/compiler/backend/backend.h"

namespace kiln {

BlockSizes DeclaredAmdBlockSizes(mlir::Operation* kernel);

// A kernel that declares no limit allows only 256 threads. This raises that to the size that
// the kernel requires or, if it requires none, to `threads`.
void AllowAmdBlockSize(mlir::Operation* function, int64_t threads);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_
