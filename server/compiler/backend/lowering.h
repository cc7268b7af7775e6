// A vendor's part of lowering. `lower/` holds the rest, and calls these in this order.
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

// Has each lane read a 32-bit word from another lane of its wave.
struct LaneRead {
  // The lane to read from. It always takes part.
  mlir::Value source;
  // The lanes that take part, as a bit each. Null if the whole wave does.
  mlir::Value participants;
  // The source is in the reader's own aligned group of this many lanes.
  unsigned span;
  // All lanes have the same source.
  bool uniform = false;
  // If set, this shuffle by `offset` gives the same as `source`.
  std::optional<mlir::gpu::ShuffleMode> mode;
  mlir::Value offset;
};

class VendorLowering {
 public:
  virtual ~VendorLowering() = default;

  // Why the chip has no such matrix, or null.
  virtual const char* FindFault(mlir::gpu::MMAMatrixType matrix) const = 0;

  // Refuses an operation that the vendor's patterns would crash on or get wrong.
  virtual LogicalResult Check(mlir::Operation* op) = 0;

  // The lanes that are running, as an integer with a bit for each lane of the wave.
  virtual mlir::Value ActiveLanes(Builder& builder) = 0;
  // Whether those are all the lanes that have taken the same path. If not, some may lag.
  virtual bool RunsInLockstep() const = 0;
  virtual mlir::Value ReadLane(Builder& builder, mlir::Value word, const LaneRead& read) = 0;

  // Rewrites or lowers the vendor's own dialect, and what else its conversion lacks.
  virtual LogicalResult Expand(mlir::gpu::GPUModuleOp module) = 0;

  // Lowers the conversions between f32 and floats of 8 bits or fewer that the chip has.
  virtual LogicalResult ExpandSmallFloats(mlir::gpu::GPUModuleOp module) = 0;

  // The conversion's patterns, for lowering printf and assertions ahead of it.
  virtual void AddPatterns(const mlir::LLVMTypeConverter& converter,
                           mlir::RewritePatternSet& patterns) = 0;

  // Runs upstream's conversion to the LLVM dialect, with the options that both vendors' take.
  virtual LogicalResult Convert(mlir::gpu::GPUModuleOp module, const std::string& options) = 0;

  // Makes a module that is in the LLVM dialect ready for translation, whoever lowered it.
  virtual LogicalResult Finish(mlir::gpu::GPUModuleOp module) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_LOWERING_H_
