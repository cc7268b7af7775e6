// A vendor's part of lowering. `lower/` holds the rest, and calls these methods in the order in
// which they are declared.
#ifndef KILN_SERVER_COMPILER_BACKEND_LOWERING_H_
#define KILN_SERVER_COMPILER_BACKEND_LOWERING_H_

#include <optional>
#include <string>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/ir/builder.h"

namespace mlir {
class LLVMTypeConverter;
}  // namespace mlir

namespace kiln {

// Describes an operation in which each lane reads a 32-bit word from another lane of its wave.
struct LaneRead {
  // The lane to read from, which is always one of the participants.
  mlir::Value source;
  // A bit mask of the lanes that take part. Null if the whole wave does.
  mlir::Value participants;
  // The source lane is in the same aligned group of this many lanes as the reading lane.
  unsigned span;
  // All lanes have the same source.
  bool uniform = false;
  // If set, a shuffle with this mode and `offset` reads the same lane as `source`.
  std::optional<mlir::gpu::ShuffleMode> mode;
  mlir::Value offset;
};

class VendorLowering {
 public:
  virtual ~VendorLowering() = default;

  // Returns why the chip does not support this matrix type, or null if it does.
  virtual const char* FindFault(mlir::gpu::MMAMatrixType matrix) const = 0;

  // Refuses an operation that the vendor's patterns would crash on or get wrong.
  virtual LogicalResult Check(mlir::Operation* op) = 0;

  // The lanes that are running, as an integer with a bit for each lane of the wave.
  virtual mlir::Value ActiveLanes(Builder& builder) = 0;
  // Whether `ActiveLanes` includes all lanes that have taken the same path. If not, some of those
  // lanes may lag behind.
  virtual bool RunsInLockstep() const = 0;
  virtual mlir::Value ReadLane(Builder& builder, mlir::Value word, const LaneRead& read) = 0;

  // Rewrites or lowers the vendor's own dialect, and any other operations that its upstream
  // conversion does not handle.
  virtual LogicalResult Expand(mlir::gpu::GPUModuleOp module) = 0;

  // Lowers the conversions between f32 and floats of 8 bits or fewer for which the chip has
  // instructions.
  virtual LogicalResult ExpandSmallFloats(mlir::gpu::GPUModuleOp module) = 0;

  // Adds the conversion's patterns, so that printf and assertions can be lowered before the
  // conversion runs.
  virtual void AddPatterns(const mlir::LLVMTypeConverter& converter,
                           mlir::RewritePatternSet& patterns) = 0;

  // Runs upstream's conversion to the LLVM dialect. `options` holds the pass options that both
  // vendors' conversions accept.
  virtual LogicalResult Convert(mlir::gpu::GPUModuleOp module, const std::string& options) = 0;

  // Prepares a module in the LLVM dialect for translation, whether Kiln or the user lowered it.
  virtual LogicalResult Finish(mlir::gpu::GPUModuleOp module) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_LOWERING_H_
