#include "server/compiler/passes/rewrites.h"

#include "absl/strings/str_replace.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace vector = mlir::vector;

bool Contains(gpu::GPUModuleOp module, llvm::function_ref<bool(mlir::Operation*)> matches) {
  return module
      .walk([&](mlir::Operation* op) {
        return matches(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

void Apply(gpu::GPUModuleOp module, llvm::function_ref<void(mlir::RewritePatternSet&)> populate) {
  mlir::RewritePatternSet patterns(module.getContext());
  populate(patterns);
  // What is left if this does not settle is reported later, by name.
  (void)mlir::applyPatternsGreedily(module, std::move(patterns));
}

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

void MarkKernels(gpu::GPUModuleOp module, const Backend& backend) {
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (!llvm::isa<LLVM::LLVMFuncOp, gpu::GPUFuncOp>(*function) &&
        function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName())) {
      function->setAttr((backend.traits->dialect + ".kernel").str(),
                        mlir::UnitAttr::get(module.getContext()));
    }
  }
}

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
  if (amd) module.walk(ExpandAssert);
}

void UnrollVectors(gpu::GPUModuleOp module) {
  Apply(module, [](mlir::RewritePatternSet& patterns) {
    vector::populateVectorMaskLoweringPatternsForSideEffectingOps(patterns);
    vector::populateVectorContractLoweringPatterns(patterns, vector::VectorContractLowering::Dot);
    vector::populateVectorMultiReductionLoweringPatterns(
        patterns, vector::VectorMultiReductionLowering::InnerParallel);
    vector::populateVectorTransposeLoweringPatterns(patterns,
                                                    vector::VectorTransposeLowering::EltWise);
    vector::populateVectorBitCastLoweringPatterns(patterns);
    vector::populateVectorBroadcastLoweringPatterns(patterns);
    vector::populateVectorFromElementsUnrollPatterns(patterns);
    vector::populateVectorGatherLoweringPatterns(patterns);
    vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
    vector::populateVectorInterleaveLoweringPatterns(patterns);
    vector::populateVectorMaskMaterializationPatterns(patterns, /*force32BitVectorIndices=*/true);
    vector::populateVectorMaskOpLoweringPatterns(patterns);
    vector::populateVectorRankReducingFMAPattern(patterns);
    vector::populateVectorScanLoweringPatterns(patterns);
    vector::populateVectorShapeCastLoweringPatterns(patterns);
    vector::populateVectorStepLoweringPatterns(patterns);
    vector::populateVectorToElementsUnrollPatterns(patterns);
    vector::populateVectorTransferLoweringPatterns(patterns, /*maxTransferRank=*/1);
  });
}

void AllowFastMath(gpu::GPUModuleOp module) {
  using Flags = arith::FastMathFlags;
  // Not nnan or ninf, which would make a NaN or an infinity undefined behaviour.
  const Flags fast = Flags::reassoc | Flags::nsz | Flags::arcp | Flags::contract | Flags::afn;
  module.walk([&](arith::ArithFastMathInterface op) {
    const arith::FastMathFlagsAttr own = op.getFastMathFlagsAttr();
    op->setAttr(op.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op.getContext(), own ? own.getValue() | fast : fast));
  });
}

void MoveAllocasToStack(gpu::GPUModuleOp module, unsigned address_space) {
  if (address_space == 0) return;
  module.walk([&](LLVM::AllocaOp alloca) {
    const LLVM::LLVMPointerType type = alloca.getType();
    if (type.getAddressSpace() != 0) return;
    mlir::OpBuilder builder(alloca->getBlock(), std::next(alloca->getIterator()));
    alloca.getResult().setType(LLVM::LLVMPointerType::get(module.getContext(), address_space));
    auto cast = LLVM::AddrSpaceCastOp::create(builder, alloca.getLoc(), type, alloca);
    alloca.getResult().replaceAllUsesExcept(cast, cast);
  });
}

bool UsesFloat8(gpu::GPUModuleOp module) {
  const auto is_float8 = [](mlir::Type type) {
    const auto element = llvm::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(type));
    return element && element.getIntOrFloatBitWidth() <= 8;
  };
  return Contains(module, [&](mlir::Operation* op) {
    return llvm::any_of(op->getResultTypes(), is_float8) ||
           llvm::any_of(op->getOperandTypes(), is_float8);
  });
}

bool UsesMemRefViews(gpu::GPUModuleOp module) {
  return Contains(module, [](mlir::Operation* op) {
    return op->getName().getDialectNamespace() == "memref" &&
           llvm::isa<mlir::ViewLikeOpInterface>(op);
  });
}

}  // namespace kiln
