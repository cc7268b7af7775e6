// Building blocks for operations across the lanes of a wave.
#ifndef KILN_SERVER_COMPILER_LOWER_WAVE_H_
#define KILN_SERVER_COMPILER_LOWER_WAVE_H_

#include "server/compiler/lower/rewrites.h"

namespace kiln {

// Builds code at one operation. A mask is an integer with a bit for each lane.
class Wave {
 public:
  using Combine = llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)>;

  // The lanes that are reduced together: `size` of them, `stride` apart.
  struct Cluster {
    unsigned size;
    unsigned stride = 1;
  };

  Wave(const Lowering& lowering, Builder& builder, mlir::Operation* op);

  unsigned size() const { return lowering_.backend.subgroup_size; }
  VendorLowering& vendor() const { return *lowering_.backend.lowering; }
  // The block's size, if the function declares it.
  std::optional<int64_t> known_threads() const { return known_threads_; }

  // All are i32. Threads are numbered through the whole block.
  mlir::Value LaneId();
  mlir::Value ThreadId();
  mlir::Value ThreadCount();
  mlir::Value WaveId();
  mlir::Value WaveCount();

  // The mask of the first `count` lanes, for a count from 1 to the wave's size.
  mlir::Value FirstLanes(mlir::Value count);
  mlir::Value LowestLane(mlir::Value mask);
  mlir::Value HasLane(mlir::Value mask, mlir::Value lane);

  // The lanes that run the operation, or null if that is known to be the whole wave. `uniform`
  // says that all the lanes that exist do.
  mlir::Value Participants(bool uniform);

  // `value` can have any type that lowers to LLVM's.
  mlir::Value Read(mlir::Value value, const LaneRead& read);

  // A value of any type that `Read` takes, with all its bits 0.
  mlir::Value Zero(mlir::Type type);

  // Gives each participant the combination of the participants in its cluster.
  mlir::Value Reduce(mlir::Value value, mlir::Value participants, Cluster cluster, Combine combine);

  // The same for `Participants(uniform)`, with the cheaper code wherever the wave is whole.
  mlir::Value ReduceParticipants(mlir::Value value, bool uniform, Cluster cluster, Combine combine);

 private:
  mlir::Value Mask(uint64_t bits) {
    return IntegerConstant(builder_, builder_.getIntegerType(size()), static_cast<int64_t>(bits));
  }
  mlir::Value ReadLowered(mlir::Value value, const LaneRead& read);

  const Lowering& lowering_;
  Builder& builder_;
  std::optional<int64_t> known_threads_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_WAVE_H_
