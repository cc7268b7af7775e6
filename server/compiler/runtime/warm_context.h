// An MLIR context that serves task after task, which saves building one for each.
//
// What a context holds is immutable and is found by its value, so more of it changes no result.
// There are three exceptions, and this looks for each in the context itself: types that are
// given a body later, as LLVM's named structs are; resources; and loaded dialects.
#ifndef KILN_SERVER_COMPILER_RUNTIME_WARM_CONTEXT_H_
#define KILN_SERVER_COMPILER_RUNTIME_WARM_CONTEXT_H_

#include <memory>

#include "mlir/IR/MLIRContext.h"

namespace kiln {

class WarmContext {
 public:
  // Loads the dialects that most inputs use.
  WarmContext();

  mlir::MLIRContext& get() { return *context_; }

  // Whether it still behaves as a new one would. Call it on the thread that uses the context.
  bool IsPristine() const;

 private:
  const std::unique_ptr<mlir::MLIRContext> context_;
  size_t dialects_;
  uint64_t mutations_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_WARM_CONTEXT_H_
