// The order in which a wave runs basic blocks once its lanes have parted. Always running the
// lanes of the lowest rank brings them together again where hardware does: after an `if`, at
// the end of each turn of a loop, and after the loop.
#ifndef KILN_TESTS_EXECUTOR_BLOCK_ORDER_H_
#define KILN_TESTS_EXECUTOR_BLOCK_ORDER_H_

#include "llvm/ADT/DenseMap.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"

namespace kiln::executor {

class BlockOrder {
 public:
  explicit BlockOrder(llvm::Function& function);

  unsigned Rank(const llvm::BasicBlock* block) const { return ranks_.lookup(block); }

  // The rank of a lane that has just taken this edge. Going back to a loop's header ranks
  // after the rest of the loop.
  unsigned RankAfter(const llvm::BasicBlock* from, const llvm::BasicBlock* to) const;

 private:
  void Number(llvm::ArrayRef<llvm::BasicBlock*> blocks, const llvm::Loop* within);

  llvm::LoopInfo loops_;
  llvm::DenseMap<const llvm::BasicBlock*, unsigned> ranks_;
  llvm::DenseMap<const llvm::Loop*, unsigned> loop_ends_;
  unsigned next_ = 0;
};

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_BLOCK_ORDER_H_
