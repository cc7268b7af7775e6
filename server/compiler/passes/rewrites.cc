#include "server/compiler/passes/rewrites.h"

#include "absl/strings/str_replace.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace math = mlir::math;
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

// The vendors' conversions refuse these where they are lowered already, since a chip may
// lack them. As math, they become calls to its library.
void RaiseToMath(mlir::Operation* op) {
  llvm::StringRef name = op->getName().getStringRef();
  std::string raised = name == "llvm.frem" ? "arith.remf" : "";
  if (name.consume_front("llvm.intr.")) {
    if (name == "fabs" || name == "pow") raised = name == "pow" ? "math.powf" : "math.absf";
    if (llvm::is_contained({"ceil", "copysign", "cos", "exp", "exp2", "floor", "fma", "log",
                            "log10", "log2", "round", "roundeven", "sin", "sqrt"},
                           name)) {
      raised = ("math." + name).str();
    }
  }
  if (raised.empty()) return;
  mlir::OpBuilder builder(op);
  op->replaceAllUsesWith(builder.create(op->getLoc(), builder.getStringAttr(raised),
                                        op->getOperands(), op->getResultTypes()));
  op->erase();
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

LogicalResult ExpandMath(gpu::GPUModuleOp module) {
  module.walk(RaiseToMath);
  module.walk([](math::IsInfOp test) {
    mlir::ImplicitLocOpBuilder builder(test.getLoc(), test);
    // Neither finite nor a NaN.
    const mlir::Value x = test.getOperand();
    const mlir::Value ordered = arith::CmpFOp::create(builder, arith::CmpFPredicate::ORD, x, x);
    test.replaceAllUsesWith(
        arith::XOrIOp::create(builder, ordered, math::IsFiniteOp::create(builder, x)).getResult());
    test.erase();
  });
  module.walk([](math::SincosOp both) {
    mlir::ImplicitLocOpBuilder builder(both.getLoc(), both);
    both.getSin().replaceAllUsesWith(
        math::SinOp::create(builder, both.getOperand(), both.getFastmath()));
    both.getCos().replaceAllUsesWith(
        math::CosOp::create(builder, both.getOperand(), both.getFastmath()));
    both.erase();
  });
  std::string pipeline;
  if (Contains(module, llvm::IsaPred<math::ClampFOp>)) pipeline += "math-expand-ops{ops=clampf},";
  if (Contains(module, [](mlir::Operation* op) {
        return llvm::isa<math::MathDialect>(op->getDialect()) &&
               mlir::getElementTypeOrSelf(op->getOperand(0)).isBF16();
      })) {
    pipeline += "math-extend-to-supported-types{extra-types=f16},";
  }
  if (failed(RunMlirPasses(module, pipeline))) return failure();
  if (!Contains(module, llvm::IsaPred<math::IPowIOp>)) return success();
  // This pass puts its helper functions into the builtin.module around ours.
  auto outer = module->getParentOfType<mlir::ModuleOp>();
  if (failed(RunMlirPasses(outer, "convert-math-to-funcs{min-width-of-fpowi-exponent=33}"))) {
    return failure();
  }
  for (auto helper : llvm::make_early_inc_range(outer.getOps<mlir::FunctionOpInterface>())) {
    helper->moveBefore(module.getBody(), module.getBody()->end());
  }
  return success();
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
  module.walk([&](LLVM::AllocaOp alloca) {
    mlir::OpBuilder builder(alloca->getBlock(), std::next(alloca->getIterator()));
    const mlir::Type own = alloca.getType();
    if (alloca.getType().getAddressSpace() == 0) {
      alloca.getResult().setType(LLVM::LLVMPointerType::get(module.getContext(), address_space));
    }
    for (mlir::OpOperand& use : llvm::make_early_inc_range(alloca->getUses())) {
      // For NVIDIA, a private memref in a numbered space gets a slot in the generic one.
      auto insert = llvm::dyn_cast<LLVM::InsertValueOp>(use.getOwner());
      auto descriptor = insert ? llvm::dyn_cast<LLVM::LLVMStructType>(insert.getType()) : nullptr;
      const bool is_field = descriptor && insert.getPosition().size() == 1;
      const mlir::Type wanted = is_field ? descriptor.getBody()[insert.getPosition()[0]] : own;
      if (wanted == alloca.getType()) continue;
      use.set(LLVM::AddrSpaceCastOp::create(builder, alloca.getLoc(), wanted, alloca));
    }
  });
}

void RemoveCWrappers(gpu::GPUModuleOp module, const llvm::StringSet<>& functions) {
  if (functions.empty()) return;
  mlir::SymbolTable table(module);
  for (const llvm::StringRef name : functions.keys()) {
    auto wrapper = table.lookup<LLVM::LLVMFuncOp>(("_mlir_ciface_" + name).str());
    auto function = table.lookup<LLVM::LLVMFuncOp>(name);
    if (!wrapper || !function) continue;
    if (wrapper.isExternal()) {
      // A declaration has been given a body that calls the wrapper.
      function.getBody().dropAllReferences();
      function.getBody().getBlocks().clear();
      function.setLinkage(LLVM::Linkage::External);
    }
    table.erase(wrapper);
  }
}

LogicalResult RunMlirPasses(mlir::Operation* op, llvm::StringRef pipeline) {
  if (pipeline.empty()) return success();
  mlir::PassManager passes(op->getName());
  // Translation is followed by LLVM's verifier.
  passes.enableVerifier(false);
  return failure(failed(mlir::parsePassPipeline(pipeline.rtrim(','), passes)) ||
                 failed(passes.run(op)));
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
