#include "server/compiler/backend/nvidia/lowering.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Dialect/LLVMIR/BasicPtxBuilderInterface.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/backend/nvidia/matrices.h"
#include "server/compiler/backend/nvidia/warpgroups.h"
#include "server/compiler/ir/mlir_passes.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace nvgpu = mlir::nvgpu;
using mlir::Value;

// Upstream converts these types where nvgpu's operations use them, but not in signatures.
void ConvertHandleTypes(gpu::GPUModuleOp module) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([](mlir::Type type) -> std::optional<mlir::Type> {
    mlir::MLIRContext* context = type.getContext();
    if (llvm::isa<nvgpu::TensorMapDescriptorType>(type)) return LLVM::LLVMPointerType::get(context);
    if (llvm::isa<nvgpu::DeviceAsyncTokenType>(type)) return mlir::IntegerType::get(context, 32);
    if (llvm::isa<nvgpu::MBarrierTokenType, nvgpu::WarpgroupMatrixDescriptorType>(type))
      return mlir::IntegerType::get(context, 64);
    if (const auto barriers = llvm::dyn_cast<nvgpu::MBarrierGroupType>(type))
      return nvgpu::getMBarrierMemrefType(context, barriers);
    if (const auto sums = llvm::dyn_cast<nvgpu::WarpgroupAccumulatorType>(type))
      return AccumulatorRegisters(sums.getFragmented());
    return std::nullopt;
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

// The name in the instructions that convert this type, or null.
const char* Float8Name(mlir::Type type) {
  const mlir::Type element = mlir::getElementTypeOrSelf(type);
  return llvm::isa<mlir::Float8E4M3FNType>(element) ? "e4m3x2"
         : llvm::isa<mlir::Float8E5M2Type>(element) ? "e5m2x2"
                                                    : nullptr;
}

Value WidenFloat8(Builder& builder, Value value) {
  const Value pair =
      Resize(builder, CastAhead(builder, value, builder.getI8Type()), builder.getI16Type());
  const Value halves = CallIntrinsic(
      builder, "llvm.nvvm." + llvm::Twine(Float8Name(value.getType())) + ".to.f16x2.rn",
      mlir::VectorType::get(2, builder.getF16Type()), pair);
  return Resize(builder, mlir::vector::ExtractOp::create(builder, halves, 0), builder.getF32Type());
}

Value NarrowToFloat8(Builder& builder, Value value, mlir::Type type) {
  const Value pair =
      CallIntrinsic(builder, "llvm.nvvm.ff.to." + llvm::Twine(Float8Name(type)) + ".rn",
                    builder.getI16Type(), {value, value});
  const Value byte = Resize(builder, pair, builder.getI8Type());
  // The instruction saturates, where truncf overflows. In both formats the code after the
  // largest number is the right one: E4M3's NaN and E5M2's infinity.
  const bool e4m3 = llvm::isa<mlir::Float8E4M3FNType>(type);
  const Value halfway =
      FloatConstant(builder, value.getType(), llvm::APFloat(e4m3 ? 464.0F : 61440.0F));
  const Value overflows =
      arith::CmpFOp::create(builder, e4m3 ? arith::CmpFPredicate::OGT : arith::CmpFPredicate::OGE,
                            mlir::math::AbsFOp::create(builder, value), halfway);
  return CastAhead(builder,
                   arith::AddIOp::create(builder, byte, Resize(builder, overflows, byte.getType())),
                   type);
}

class NvidiaLowering : public VendorLowering {
 public:
  explicit NvidiaLowering(const Backend& backend) : backend_(backend) {}

  const char* FindFault(gpu::MMAMatrixType matrix) const override {
    return IsWmmaMatrix(matrix) ? nullptr : "NVIDIA's tensor cores have no such shape and type";
  }

  LogicalResult Check(mlir::Operation* op) override {
    return failure(failed(CheckMatrixOperation(op)) || failed(CheckWarpgroupOperation(op)));
  }

  Value ActiveLanes(Builder& builder) override {
    return CallIntrinsic(builder, "llvm.nvvm.activemask", builder.getI32Type(), {});
  }

  bool RunsInLockstep() const override { return false; }

  Value ReadLane(Builder& builder, Value word, const LaneRead& read) override {
    using Mode = gpu::ShuffleMode;
    const Mode mode = read.mode.value_or(Mode::IDX);
    const llvm::StringRef name = mode == Mode::XOR ? "bfly" : gpu::stringifyShuffleMode(mode);
    // The last operand is the lane at which the shuffle stops.
    return CallIntrinsic(
        builder, "llvm.nvvm.shfl.sync." + name + ".i32", word.getType(),
        {read.participants ? read.participants : Int32(builder, -1), word,
         read.mode ? read.offset : read.source, Int32(builder, mode == Mode::UP ? 0 : 31)});
  }

  LogicalResult Expand(gpu::GPUModuleOp module) override {
    ExpandMatrixOperations(module);
    ExpandWarpgroupOperations(module);
    if (Uses(module, "nvgpu") && failed(RunMlirPasses(module, "convert-nvgpu-to-nvvm")))
      return failure();
    if (Contains(module, HasHandle)) ConvertHandleTypes(module);
    return success();
  }

  LogicalResult ExpandSmallFloats(gpu::GPUModuleOp module) override {
    if (ComputeCapability(backend_.machine.chip) < 89) return success();
    module.walk([](mlir::Operation* op) {
      const bool widens =
          llvm::isa<arith::ExtFOp>(op) && Float8Name(op->getOperand(0).getType()) != nullptr;
      auto narrowing = llvm::dyn_cast<arith::TruncFOp>(op);
      if (!widens && (!narrowing || Float8Name(narrowing.getType()) == nullptr)) return;
      const mlir::Type type = op->getResult(0).getType();
      Replace(op, [&](Builder& builder) {
        return MapElements(builder, type, op->getOperands(), [&](mlir::ValueRange element) {
          return widens ? WidenFloat8(builder, element[0])
                        : NarrowToFloat8(builder, element[0], mlir::getElementTypeOrSelf(type));
        });
      });
    });
    return success();
  }

  void AddPatterns(const mlir::LLVMTypeConverter& converter,
                   mlir::RewritePatternSet& patterns) override {
    mlir::populateGpuToNVVMConversionPatterns(converter, patterns);
  }

  LogicalResult Convert(gpu::GPUModuleOp module, const std::string& options) override {
    llvm::DenseSet<mlir::Operation*> written;
    module.walk([&](LLVM::AtomicRMWOp atomic) { written.insert(atomic); });
    if (failed(RunMlirPasses(module, "convert-gpu-to-nvvm{" + options + "}"))) return failure();
    // memref.atomic_rmw promises no order, and nothing to other devices. Upstream asks for both,
    // which would cost two fences and a wider scope.
    module.walk([&](LLVM::AtomicRMWOp atomic) {
      if (written.contains(atomic)) return;
      atomic.setOrdering(LLVM::AtomicOrdering::monotonic);
      atomic.setSyncscope("device");
    });
    return success();
  }

  LogicalResult Finish(gpu::GPUModuleOp module) override {
    const bool needs_assembly = Contains(module, [](mlir::Operation* op) {
      auto as_assembly = llvm::dyn_cast<mlir::NVVM::BasicPtxBuilderInterface>(op);
      return as_assembly && !as_assembly.hasIntrinsic();
    });
    return needs_assembly ? RunMlirPasses(module, "convert-nvvm-to-llvm") : success();
  }

 private:
  static bool HasHandle(mlir::Operation* op) {
    const auto is_handle = [](mlir::Type type) {
      return type.getDialect().getNamespace() == "nvgpu";
    };
    auto function = llvm::dyn_cast<mlir::FunctionOpInterface>(op);
    return llvm::any_of(op->getResultTypes(), is_handle) ||
           (function && (llvm::any_of(function.getArgumentTypes(), is_handle) ||
                         llvm::any_of(function.getResultTypes(), is_handle)));
  }

  const Backend& backend_;
};

}  // namespace

std::unique_ptr<VendorLowering> MakeNvidiaLowering(const Backend& backend) {
  return std::make_unique<NvidiaLowering>(backend);
}

unsigned ComputeCapability(llvm::StringRef chip) {
  unsigned number = 0;
  (void)chip.split('_').second.take_while(llvm::isDigit).getAsInteger(10, number);
  return number;
}

}  // namespace kiln
