// The MLIR attributes with which a kernel declares its allowed block sizes.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_

#include "server/compiler/backend/backend.h"

namespace kiln {

BlockSizes DeclaredAmdBlockSizes(mlir::Operation* kernel);

// By default, a kernel that declares no limit allows only 256 threads. This raises the limit to the
// kernel's required size or, if it has none, to `threads`.
void AllowAmdBlockSize(mlir::Operation* function, int64_t threads);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_BLOCK_SIZES_H_
