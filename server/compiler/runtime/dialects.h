#ifndef KILN_SERVER_COMPILER_RUNTIME_DIALECTS_H_
#define KILN_SERVER_COMPILER_RUNTIME_DIALECTS_H_

#include <memory>

#include "mlir/IR/MLIRContext.h"

namespace kiln {

// Registers LLVM's GPU back ends and MLIR's passes, once for the process.
void InitializeLlvm();

// A single-threaded context that can load any upstream dialect, and has loaded none.
std::unique_ptr<mlir::MLIRContext> MakeContext();

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_DIALECTS_H_
