// Which functions of a module can reach which.
#ifndef KILN_SERVER_COMPILER_IR_CALL_GRAPH_H_
#define KILN_SERVER_COMPILER_IR_CALL_GRAPH_H_

#include <map>

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/Module.h"

namespace kiln {

using Functions = llvm::SmallSetVector<const llvm::Function*, 8>;

// Returns the functions that `user` refers to: directly, through an alias, or through a table of
// pointers.
Functions NamedBy(const llvm::User& user);

// Taking a function's address counts as calling it. The module must not change while the graph is
// in use.
class CallGraph {
 public:
  const Functions& Callees(const llvm::Function& function);

  // Returns `start`, followed by every function that it can reach.
  Functions Reach(const llvm::Function& start);

  // Whether the kernel can reach a cycle of calls, a call through a pointer, or an allocation
  // on the stack at run time.
  bool HasUnboundedStack(const llvm::Function& kernel);

 private:
  std::map<const llvm::Function*, Functions> callees_;
  // A function counts as unbounded while it is being visited: reaching it again means that there is
  // a cycle.
  std::map<const llvm::Function*, bool> unbounded_;
};

// The name that the assembly and the object give to a function.
std::string SymbolName(const llvm::Function& function);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_CALL_GRAPH_H_
