// An MLIR context that is reused across tasks, which saves building one for each.
//
// Reuse is safe because the types and attributes in a context are immutable and uniqued by value,
// so leftovers from earlier tasks cannot change a result. There are three exceptions, which
// `IsPristine` detects: mutable types, such as LLVM's named structs, whose body is set later;
// resource blobs; and additional loaded dialects.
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

  // Returns whether the context still behaves like a new one. Call this on the thread that uses the
  // context.
  bool IsPristine() const;

 private:
  const std::unique_ptr<mlir::MLIRContext> context_;
  size_t dialects_;
  uint64_t mutations_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_WARM_CONTEXT_H_
