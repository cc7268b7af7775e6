// Lets a module be divided before it is optimized although its kernels call small functions, such
// as AMD's `__ockl_get_local_size` or NVIDIA's `__nv_fmaxf`. Few modules call nothing at all.
//
// Each piece gets its own copy of these *leaves*, and the optimizer must treat that copy as it
// would treat the function in the whole module. What it can learn from a function's callers is
// which arguments are constant. So a leaf is a local function that calls no other, and either
//  - gets only constant integers. The piece then also gets a *witness*: a function that makes every
//    call that the whole module makes, and is removed once the piece is optimized; or
//  - does no more than pick one instruction, so that knowing an argument early changes nothing.
#ifndef KILN_SERVER_COMPILER_LEAVES_H_
#define KILN_SERVER_COMPILER_LEAVES_H_

#include <map>
#include <set>
#include <vector>

#include "llvm/IR/Module.h"

namespace kiln {

class Leaves {
 public:
  explicit Leaves(llvm::Module& module);

  // Whether this is a leaf, or a constant or a declaration that only leaves use.
  bool Contains(const llvm::GlobalValue& value) const;

  // Moves the leaves and their constants to the end of `piece`, and adds the witness.
  void MoveTo(llvm::Module& piece) const;

 private:
  bool IsUsedOnlyByLeaves(const llvm::GlobalValue& value) const;
  void AddWitness(llvm::Module& piece) const;

  std::vector<llvm::Function*> functions_;
  std::vector<llvm::GlobalVariable*> constants_;
  // For each leaf of the first kind, the arguments of its calls.
  std::map<const llvm::Function*, std::set<std::vector<uint64_t>>> calls_;
};

void RemoveWitness(llvm::Module& piece);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LEAVES_H_
