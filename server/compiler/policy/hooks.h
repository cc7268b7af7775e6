// Hooks are the only mechanism for observing, changing or rejecting a unit between stages.
#ifndef KILN_SERVER_COMPILER_POLICY_HOOKS_H_
#define KILN_SERVER_COMPILER_POLICY_HOOKS_H_

#include <functional>
#include <string>

#include "llvm/IR/Module.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Starts an error that is located at the device module.
using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;

// A hook receives a stage's output, and may change it. If it fails or emits an error, the unit
// stops at once: no later step or hook runs, and no object is returned.
template <typename Output>
using Hook = std::function<mlir::LogicalResult(Output&, EmitError)>;

// Any of these can be empty.
struct Hooks {
  Hook<mlir::Operation> mlir;
  Hook<llvm::Module> initial;
  // Runs after the user's libraries are linked and before the vendor's, if the user has any. It is
  // not a stage in the API. It exists so that the operator's rules at INITIAL also cover the user's
  // libraries.
  Hook<llvm::Module> user_linked;
  Hook<llvm::Module> linked;
  Hook<llvm::Module> optimized;
  Hook<std::string> isa;
  Hook<Object> object;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_HOOKS_H_
