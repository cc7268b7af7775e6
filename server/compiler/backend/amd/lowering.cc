#include "server/compiler/backend/amd/lowering.h"

#include "absl/strings/str_replace.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/TargetParser.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "server/compiler/backend/amd/block_sizes.h"
#include "server/compiler/backend/amd/operations.h"
#include "server/compiler/ir/mlir_passes.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
using mlir::Value;
using Predicate = arith::CmpIPredicate;

// MLIR's only lowering for AMD calls the host's puts and abort.
void ExpandAssert(mlir::cf::AssertOp assertion) {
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

// Whatever type these operations say that they give, they translate to a call that gives i64.
// That works only while every user extends the result.
void WidenSizeQuery(mlir::Operation* op) {
  const llvm::StringRef name = op->getName().getStringRef();
  if (!name.starts_with("rocdl.workgroup.dim.") && !name.starts_with("rocdl.grid.dim.")) return;
  mlir::OpResult size = op->getResult(0);
  const mlir::Type declared = size.getType();
  if (declared.isInteger(64) ||
      llvm::all_of(op->getUsers(), llvm::IsaPred<LLVM::SExtOp, LLVM::ZExtOp>))
    return;
  Builder builder(op->getLoc(), op->getBlock(), std::next(op->getIterator()));
  size.setType(builder.getI64Type());
  op->removeAttr("range");
  auto narrowed = LLVM::TruncOp::create(builder, declared, size);
  size.replaceAllUsesExcept(narrowed, narrowed);
}

// A lane's number is the count of the lanes below it. Upstream tells LLVM that the count for the
// lower half of the wave is below 32, which is false in a wave of 64.
Value CountLowerLanes(Builder& builder) {
  const Value all = Int32(builder, -1);
  Value count = Int32(builder, 0);
  for (const char* half : {"lo", "hi"})
    count = CallIntrinsic(builder, llvm::Twine("llvm.amdgcn.mbcnt.") + half, all.getType(),
                          {all, count});
  return Resize(builder, count, builder.getIndexType());
}

Value Ballot(Builder& builder, Value condition, unsigned wave_size) {
  return CallIntrinsic(builder, "llvm.amdgcn.ballot", builder.getIntegerType(wave_size), condition);
}

Value ReadOneLane(Builder& builder, Value word, Value lane) {
  return CallIntrinsic(builder, "llvm.amdgcn.readlane", word.getType(), {word, lane});
}

Value Permute(Builder& builder, Value word, Value source) {
  return CallIntrinsic(builder, "llvm.amdgcn.ds.bpermute", word.getType(),
                       {arith::ShLIOp::create(builder, source, Int32(builder, 2)), word});
}

// Gives each lane for which `wanted` holds the word of its source lane, with one turn of a loop for
// each distinct source. Every lane stays in the loop to its end, so that each can be read.
Value ReadLanesInTurn(Builder& builder, Value word, Value source, Value wanted) {
  const Value pending = Ballot(builder, wanted, 64);
  const auto test = [](mlir::OpBuilder& outer, mlir::Location location, mlir::ValueRange state) {
    Builder builder(location, outer);
    scf::ConditionOp::create(builder,
                             arith::CmpIOp::create(builder, Predicate::ne, state[0],
                                                   IntegerConstant(builder, state[0].getType(), 0)),
                             state);
  };
  const auto serve = [&](mlir::OpBuilder& outer, mlir::Location location, mlir::ValueRange state) {
    Builder builder(location, outer);
    const Value first = Resize(builder, mlir::math::CountTrailingZerosOp::create(builder, state[0]),
                               builder.getI32Type());
    const Value lane = ReadOneLane(builder, source, first);
    const Value served = arith::CmpIOp::create(builder, Predicate::eq, source, lane);
    const Value others =
        Ballot(builder, arith::CmpIOp::create(builder, Predicate::ne, source, lane), 64);
    scf::YieldOp::create(
        builder,
        mlir::ValueRange{
            arith::AndIOp::create(builder, state[0], others),
            arith::SelectOp::create(builder, served, ReadOneLane(builder, word, lane), state[1])});
  };
  return scf::WhileOp::create(builder, mlir::TypeRange{pending.getType(), word.getType()},
                              mlir::ValueRange{pending, word}, test, serve)
      .getResult(1);
}

class AmdLowering : public VendorLowering {
 public:
  AmdLowering(const Backend& backend, const v1::Options& options)
      : chip_(backend.machine.chip),
        wave_size_(backend.subgroup_size),
        index_bits_(options.index_bits() != 0 ? options.index_bits() : 64),
        version_(llvm::AMDGPU::getIsaVersion(backend.machine.chip)),
        opencl_(options.printf_runtime() == v1::PRINTF_OPENCL) {
    // A generic chip has what the oldest of its family has.
    chipset_ = "chipset=" + (backend.machine.chip.ends_with("-generic")
                                 ? llvm::formatv("gfx{0}{1}{2}", version_.Major, version_.Minor,
                                                 version_.Stepping)
                                       .str()
                                 : backend.machine.chip);
  }

  const char* FindFault(gpu::MMAMatrixType) const override {
    return "on AMD chips, use amdgpu.wmma or amdgpu.mfma";
  }

  LogicalResult Check(mlir::Operation* op) override { return CheckAmdOperation(op, chip_); }

  Value ActiveLanes(Builder& builder) override {
    return Ballot(builder, IntegerConstant(builder, builder.getI1Type(), 1), wave_size_);
  }

  bool RunsInLockstep() const override { return true; }

  Value ReadLane(Builder& builder, Value word, const LaneRead& read) override {
    if (read.uniform) return ReadOneLane(builder, word, read.source);
    // On gfx10 and gfx11, ds_bpermute stays within each half of a wave of 64.
    if (read.span <= 32 || version_.Major <= 9 || version_.Major >= 12)
      return Permute(builder, word, read.source);
    const Value lane =
        Resize(builder, gpu::LaneIdOp::create(builder, nullptr), builder.getI32Type());
    const Value crosses = arith::CmpIOp::create(builder, Predicate::uge,
                                                arith::XOrIOp::create(builder, lane, read.source),
                                                Int32(builder, 32));
    // Each address is in the reader's own half, even where it makes no difference to the chip:
    // LLVM takes an address that is the same in all lanes to reach across the whole wave.
    // Swapping the halves reads every lane, so it needs the whole wave.
    const bool can_swap = !read.participants && version_.Major == 11;
    const Value mirror =
        can_swap ? arith::XOrIOp::create(builder, read.source, Int32(builder, 32)) : lane;
    const Value address = arith::SelectOp::create(builder, crosses, mirror, read.source);
    const Value near = Permute(builder, word, address);
    const Value far =
        can_swap ? Permute(builder,
                           CallIntrinsic(builder, "llvm.amdgcn.permlane64", word.getType(), word),
                           address)
                 : ReadLanesInTurn(builder, word, read.source, crosses);
    return arith::SelectOp::create(builder, crosses, far, near);
  }

  LogicalResult Expand(gpu::GPUModuleOp module) override {
    module.walk(ExpandAssert);
    module.walk([](gpu::LaneIdOp op) { Replace(op, CountLowerLanes); });
    if (!Uses(module, "amdgpu")) return success();
    CorrectAmdOperations(module, chip_, index_bits_);
    return RunMlirPasses(
        module, "amdgpu-emulate-atomics{" + chipset_ + "},amdgpu-resolve-strided-metadata");
  }

  LogicalResult ExpandSmallFloats(gpu::GPUModuleOp module) override {
    return RunMlirPasses(module, "convert-arith-to-amdgpu{" + chipset_ + "}");
  }

  void AddPatterns(const mlir::LLVMTypeConverter& converter,
                   mlir::RewritePatternSet& patterns) override {
    mlir::populateGpuToROCDLConversionPatterns(
        converter, patterns, opencl_ ? gpu::amd::OpenCL : gpu::amd::HIP, mlir::amdgpu::Chipset());
  }

  LogicalResult Convert(gpu::GPUModuleOp module, const std::string& options) override {
    llvm::StringSet<> lowered;
    for (auto function : module.getOps<LLVM::LLVMFuncOp>()) lowered.insert(function.getName());
    if (failed(RunMlirPasses(module, "convert-gpu-to-rocdl{" + options + " " + chipset_ +
                                         " runtime=" + (opencl_ ? "OpenCL" : "HIP") + "}")))
      return failure();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
      if (!lowered.contains(function.getName())) AllowAmdBlockSize(function, kMaxBlockSize);
    }
    return success();
  }

  LogicalResult Finish(gpu::GPUModuleOp module) override {
    module.walk(WidenSizeQuery);
    for (auto function : module.getOps<LLVM::LLVMFuncOp>()) AllowAmdBlockSize(function, 0);
    return success();
  }

 private:
  const std::string chip_;
  const unsigned wave_size_;
  const unsigned index_bits_;
  const llvm::AMDGPU::IsaVersion version_;
  const bool opencl_;
  std::string chipset_;
};

}  // namespace

std::unique_ptr<VendorLowering> MakeAmdLowering(const Backend& backend,
                                                const v1::Options& options) {
  return std::make_unique<AmdLowering>(backend, options);
}

}  // namespace kiln
