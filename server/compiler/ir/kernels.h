// Questions about a module of LLVM IR.
#ifndef KILN_SERVER_COMPILER_IR_KERNELS_H_
#define KILN_SERVER_COMPILER_IR_KERNELS_H_

#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Runs LLVM's verifier, and emits its message as an error.
LogicalResult Verify(const llvm::Module& module, mlir::Location location);

bool IsKernel(const llvm::Function& function);

std::vector<std::string> KernelNames(const llvm::Module& module);

// Whether the code uses a variable that the module does not define, such as dynamic shared memory.
bool HasExternalVariables(const llvm::Module& module);

// Moves a function to the end of `module`, and repeats there the declarations that it calls. A copy
// would not do: it has the uses of its values in another order, and some passes go by that order.
void MoveFunction(llvm::Function& function, llvm::Module& module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_KERNELS_H_
