// Lets a module be divided before it is optimized although its kernels call library functions such
// as AMD's `__ockl_get_local_size`, which nearly every AMD kernel does.
//
// A *query* is a local function that touches no memory, calls only intrinsics, and gets only
// constant arguments. Each piece has its own copy. The optimizer must treat that copy as it would
// in the whole module, so the piece also gets a *witness*: a function that makes every call to a
// query that the whole module makes. The witness is removed once the piece is optimized.
#ifndef KILN_SERVER_COMPILER_QUERIES_H_
#define KILN_SERVER_COMPILER_QUERIES_H_

#include <map>
#include <set>
#include <vector>

#include "llvm/IR/Module.h"

namespace kiln {

class Queries {
 public:
  explicit Queries(llvm::Module& module);

  // Whether this is a query, or a constant that only queries read.
  bool Contains(const llvm::GlobalValue& value) const;

  // Moves the queries and their constants to the end of `module`.
  void MoveTo(llvm::Module& module) const;

  void AddWitness(llvm::Module& piece) const;

 private:
  std::vector<llvm::Function*> functions_;
  std::vector<llvm::GlobalVariable*> constants_;
  // The arguments of the calls to each query.
  std::map<llvm::Function*, std::set<std::vector<uint64_t>>> calls_;
};

void RemoveWitness(llvm::Module& piece);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_QUERIES_H_
