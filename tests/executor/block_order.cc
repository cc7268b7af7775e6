#include "tests/executor/block_order.h"

#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"

namespace kiln::executor {

BlockOrder::BlockOrder(llvm::Function& function) : loops_(llvm::DominatorTree(function)) {
  Number(llvm::to_vector(llvm::ReversePostOrderTraversal(&function)), nullptr);
}

void BlockOrder::Number(llvm::ArrayRef<llvm::BasicBlock*> blocks, const llvm::Loop* within) {
  for (const llvm::BasicBlock* block : blocks) {
    const llvm::Loop* loop = loops_.getLoopFor(block);
    if (loop == within) {
      ranks_[block] = next_++;
    } else if (loops_.isLoopHeader(block) && loop->getParentLoop() == within) {
      Number(blocks, loop);
      loop_ends_[loop] = next_++;
    }
  }
}

unsigned BlockOrder::RankAfter(const llvm::BasicBlock* from, const llvm::BasicBlock* to) const {
  const llvm::Loop* loop = loops_.getLoopFor(to);
  return loops_.isLoopHeader(to) && loop->contains(from) ? loop_ends_.lookup(loop) : Rank(to);
}

}  // namespace kiln::executor
