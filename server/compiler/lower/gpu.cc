// GPU operations that the vendors' conversions lack, or get wrong.
#include "absl/strings/str_replace.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

// MLIR expands gpu.all_reduce into shuffles within groups of 32 lanes, of which the last
// can be short. Its lowering of a shuffle for AMD is right only for widths that are
// powers of two, so each of these shuffles the whole group and tests the lane itself.
void WidenShuffle(gpu::ShuffleOp shuffle) {
  mlir::ImplicitLocOpBuilder builder(shuffle.getLoc(), shuffle);
  const mlir::Value width = shuffle.getWidth();
  const auto constant = [&](int value) { return arith::ConstantIntOp::create(builder, value, 32); };
  const mlir::Value lane = arith::IndexCastOp::create(builder, builder.getI32Type(),
                                                      gpu::LaneIdOp::create(builder, nullptr));
  const mlir::Value partner = arith::XOrIOp::create(
      builder, arith::AndIOp::create(builder, lane, constant(31)), shuffle.getOffset());
  shuffle.getValid().replaceAllUsesWith(
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, partner, width));
  shuffle.getWidthMutable().assign(constant(32));
}

void ExpandAllReduce(gpu::GPUModuleOp module, bool amd) {
  // Only a uniform one can be expanded. Every thread runs a kernel's first block.
  module.walk([](gpu::AllReduceOp reduce) {
    auto kernel = llvm::dyn_cast<gpu::GPUFuncOp>(reduce->getParentOp());
    if (kernel && kernel.isKernel() && reduce->getBlock()->isEntryBlock()) reduce.setUniform(true);
  });
  // The user's own shuffles are marked, since the patterns can free and reuse any address.
  const mlir::StringAttr mark = mlir::StringAttr::get(module.getContext(), "kiln.written");
  module.walk([&](gpu::ShuffleOp shuffle) { shuffle->setAttr(mark, mark); });
  Apply(module, mlir::populateGpuAllReducePatterns);
  module.walk([&](gpu::ShuffleOp shuffle) {
    if (!shuffle->removeAttr(mark) && amd) WidenShuffle(shuffle);
  });
}

// MLIR's only lowering for AMD calls the host's puts and abort.
void ExpandAssert(mlir::cf::AssertOp assertion) {
  assertion.getContext()->loadDialect<mlir::scf::SCFDialect>();
  mlir::ImplicitLocOpBuilder builder(assertion.getLoc(), assertion);
  const mlir::Value fails = arith::XOrIOp::create(builder, assertion.getArg(),
                                                  arith::ConstantIntOp::create(builder, 1, 1));
  auto branch = mlir::scf::IfOp::create(builder, fails, /*withElseRegion=*/false);
  builder.setInsertionPointToStart(branch.thenBlock());
  std::string message = "Assertion failed: " + assertion.getMsg().str() + "\n";
  if (const mlir::FileLineColRange position = PositionOf(assertion.getLoc())) {
    message = position.getFilename().str() + ":" + std::to_string(position.getStartLine()) + ": " +
              message;
  }
  gpu::PrintfOp::create(builder, absl::StrReplaceAll(message, {{"%", "%%"}}), mlir::ValueRange());
  LLVM::Trap::create(builder);
  assertion.erase();
}

}  // namespace

void ExpandGpuOperations(gpu::GPUModuleOp module, const Backend& backend) {
  const bool amd = backend.traits->dialect == "rocdl";
  if (Contains(module, llvm::IsaPred<gpu::AllReduceOp>)) ExpandAllReduce(module, amd);
  if (Contains(module, llvm::IsaPred<gpu::SubgroupReduceOp>)) {
    Apply(module, [&](mlir::RewritePatternSet& patterns) {
      mlir::populateGpuBreakDownSubgroupReducePatterns(patterns, 32, /*benefit=*/2);
      // A shuffle of 64 bits is split in two later.
      for (const unsigned bits : {32, 64}) {
        const mlir::PatternBenefit benefit = bits == 32 ? 1 : 0;
        mlir::populateGpuLowerSubgroupReduceToShufflePatterns(patterns, backend.subgroup_size, bits,
                                                              benefit);
        mlir::populateGpuLowerClusteredSubgroupReduceToShufflePatterns(
            patterns, backend.subgroup_size, bits, benefit);
      }
    });
  }
  if (Contains(module, llvm::IsaPred<gpu::SubgroupIdOp>)) {
    Apply(module, mlir::populateGpuSubgroupIdPatterns);
  }
  module.walk([&](gpu::SubgroupSizeOp size) {
    mlir::OpBuilder builder(size);
    size.replaceAllUsesWith(
        arith::ConstantIndexOp::create(builder, size.getLoc(), backend.subgroup_size).getResult());
    size.erase();
  });
  module.walk([&](gpu::NumSubgroupsOp count) {
    mlir::ImplicitLocOpBuilder builder(count.getLoc(), count);
    mlir::Value threads = gpu::BlockDimOp::create(builder, gpu::Dimension::x);
    for (const gpu::Dimension dimension : {gpu::Dimension::y, gpu::Dimension::z}) {
      threads =
          arith::MulIOp::create(builder, threads, gpu::BlockDimOp::create(builder, dimension));
    }
    const mlir::Value size = arith::ConstantIndexOp::create(builder, backend.subgroup_size);
    count.replaceAllUsesWith(arith::CeilDivUIOp::create(builder, threads, size).getResult());
    count.erase();
  });
  if (amd) module.walk(ExpandAssert);
}

}  // namespace kiln
