#include "server/compiler/backend/nvidia/warpgroups.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "server/compiler/ir/builder.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace nvgpu = mlir::nvgpu;
namespace NVVM = mlir::NVVM;
using mlir::Type;
using mlir::Value;

// One instruction computes this many rows of the result, from this many bytes of each row of A.
constexpr int64_t kInstructionRows = 64;
constexpr int64_t kInstructionDepthBytes = 32;

// The name that the instruction has for a type of factor, if it takes that type.
std::optional<NVVM::WGMMATypes> FactorType(Type element) {
  if (element.isF16()) return NVVM::WGMMATypes::f16;
  if (element.isBF16()) return NVVM::WGMMATypes::bf16;
  if (llvm::isa<mlir::Float8E4M3FNType>(element)) return NVVM::WGMMATypes::e4m3;
  if (llvm::isa<mlir::Float8E5M2Type>(element)) return NVVM::WGMMATypes::e5m2;
  return std::nullopt;
}

// A factor in shared memory, as TMA writes it with the 128-byte swizzle: a row has 128 bytes, and
// a wider matrix is cut into panels of that width which lie one after another.
class Tile {
 public:
  // `width` is M for A and N for B. If `transposed`, a row in memory runs along the width, and
  // otherwise along the depth.
  Tile(Builder& builder, Value descriptor, int64_t width, int64_t depth, int64_t element_bytes,
       bool transposed)
      : builder_(builder), element_bytes_(element_bytes), transposed_(transposed) {
    descriptor = CastAhead(builder, descriptor, builder.getI64Type());
    // The descriptor's distance between panels is the size of one TMA box. That is too small if
    // several boxes make up the height of a panel.
    const Value box = arith::AndIOp::create(
        builder, arith::ShRUIOp::create(builder, descriptor, Constant(kPanelFieldStart)),
        Constant(kPanelFieldMask));
    panel_ = arith::MaxUIOp::create(
        builder, box, Constant((transposed ? depth : width) * kRowBytes / kUnitBytes));
    const Value growth = arith::ShLIOp::create(builder, arith::SubIOp::create(builder, panel_, box),
                                               Constant(kPanelFieldStart));
    descriptor_ = arith::AddIOp::create(builder, descriptor, growth);
  }

  // The descriptor of the part that starts at these positions along the width and the depth.
  Value At(int64_t across, int64_t deep) const {
    const int64_t row = transposed_ ? deep : across;
    const int64_t byte = (transposed_ ? across : deep) * element_bytes_;
    const Value panel_start = arith::AddIOp::create(
        builder_, descriptor_, arith::MulIOp::create(builder_, panel_, Constant(byte / kRowBytes)));
    return arith::AddIOp::create(builder_, panel_start,
                                 Constant((row * kRowBytes + byte % kRowBytes) / kUnitBytes));
  }

 private:
  static constexpr int64_t kRowBytes = 128;
  // A descriptor counts in units of 16 bytes. Its lowest bits are the address.
  static constexpr int64_t kUnitBytes = 16;
  static constexpr int64_t kPanelFieldStart = 16;
  static constexpr int64_t kPanelFieldMask = 0x3FFF;

  Value Constant(int64_t value) const {
    return IntegerConstant(builder_, builder_.getI64Type(), value);
  }

  Builder& builder_;
  const int64_t element_bytes_;
  const bool transposed_;
  Value panel_;
  Value descriptor_;
};

LogicalResult CheckProduct(nvgpu::WarpgroupMmaOp op) {
  const mlir::MemRefType a = op.getDescriptorA().getType().getTensor();
  const Type sum = op.getMatrixC().getType().getFragmented().getElementType();
  if (!FactorType(a.getElementType()) || !sum.isF32()) {
    return op.emitOpError() << "cannot sum products of " << a.getElementType() << " in " << sum
                            << "; it takes factors of f16, bf16 or 8-bit floats, and sums in f32";
  }
  const int64_t step = 8 * kInstructionDepthBytes / a.getElementTypeBitWidth();
  if (!a.hasStaticShape() || a.getDimSize(0) % kInstructionRows != 0 ||
      a.getDimSize(1) % step != 0) {
    return op.emitOpError() << "needs a first factor whose shape is a multiple of "
                            << kInstructionRows << "x" << step << ", not " << a;
  }
  if (a.getElementTypeBitWidth() == 16 || (!op.getTransposeA() && !op.getTransposeB()))
    return success();
  return op.emitOpError() << "can transpose only f16 and bf16";
}

Value Multiply(Builder& builder, nvgpu::WarpgroupMmaOp op) {
  const mlir::MemRefType a_type = op.getDescriptorA().getType().getTensor();
  const mlir::MemRefType b_type = op.getDescriptorB().getType().getTensor();
  const int64_t rows = a_type.getDimSize(0);
  const int64_t depth = a_type.getDimSize(1);
  const int64_t columns = b_type.getDimSize(1);
  const int64_t bytes = a_type.getElementTypeBitWidth() / 8;
  const int64_t step = kInstructionDepthBytes / bytes;
  const Tile a(builder, op.getDescriptorA(), rows, depth, bytes, op.getTransposeA().has_value());
  const Tile b(builder, op.getDescriptorB(), columns, depth, bytes, op.getTransposeB().has_value());
  const auto shape = NVVM::MMAShapeAttr::get(op.getContext(), kInstructionRows,
                                             static_cast<int>(columns), static_cast<int>(step));
  using enum NVVM::MMALayout;

  Value all =
      CastAhead(builder, op.getMatrixC(), AccumulatorRegisters(op.getType().getFragmented()));
  NVVM::WgmmaFenceAlignedOp::create(builder);
  for (int64_t band = 0; band < rows / kInstructionRows; ++band) {
    Value sums = LLVM::ExtractValueOp::create(builder, all, band);
    for (int64_t deep = 0; deep < depth; deep += step) {
      const Value left = a.At(band * kInstructionRows, deep);
      const Value right = b.At(0, deep);
      sums = NVVM::WgmmaMmaAsyncOp::create(
          builder, sums.getType(), sums, left, right, shape, *FactorType(a_type.getElementType()),
          *FactorType(b_type.getElementType()), NVVM::WGMMATypes::f32, NVVM::WGMMAScaleOut::one,
          NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one, op.getTransposeA() ? col : row,
          op.getTransposeB() ? row : col, /*satfinite=*/nullptr);
    }
    all = LLVM::InsertValueOp::create(builder, all, sums, band);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(builder);
  NVVM::WgmmaWaitGroupSyncOp::create(builder, op.getWaitGroup());
  return CastAhead(builder, all, op.getType());
}

void Store(nvgpu::WarpgroupMmaStoreOp op) {
  Builder builder(op.getLoc(), op);
  const auto index = [&](int64_t value) {
    return IntegerConstant(builder, builder.getIndexType(), value);
  };
  const Value thread = ThreadNumber(builder);
  // Takes the bits `mask` of the thread's number after a shift to the right.
  const auto bits = [&](int64_t shift, int64_t mask) -> Value {
    return arith::AndIOp::create(builder, arith::ShRUIOp::create(builder, thread, index(shift)),
                                 index(mask));
  };
  // Each warp of the four has 16 rows. Four lanes share a row, with two columns each in every 8.
  const Value first_row = arith::OrIOp::create(builder, bits(1, 0x30), bits(2, 7));
  const Value first_column = arith::MulIOp::create(builder, bits(0, 3), index(2));

  // By default a product does not wait for itself, and its registers are undefined until it ends.
  NVVM::WgmmaWaitGroupSyncOp::create(builder, uint64_t{0});
  const mlir::VectorType type = op.getMatrixD().getType().getFragmented();
  const Value all = CastAhead(builder, op.getMatrixD(), AccumulatorRegisters(type));
  for (int64_t band = 0; band < type.getDimSize(0) / kInstructionRows; ++band) {
    for (int64_t i = 0; i < type.getDimSize(1) / 2; ++i) {
      const Value row =
          arith::AddIOp::create(builder, first_row, index(band * kInstructionRows + i / 2 % 2 * 8));
      const Value column = arith::AddIOp::create(builder, first_column, index(i / 4 * 8 + i % 2));
      const Value sum = LLVM::ExtractValueOp::create(builder, all, llvm::ArrayRef{band, i});
      mlir::memref::StoreOp::create(builder, sum, op.getDstMemref(), mlir::ValueRange{row, column});
    }
  }
  op.erase();
}

}  // namespace

Type AccumulatorRegisters(mlir::VectorType sums) {
  const auto repeat = [&](Type member, int64_t count) {
    return LLVM::LLVMStructType::getLiteral(sums.getContext(),
                                            llvm::SmallVector<Type>(count, member));
  };
  // The 128 threads share each band of 64 rows equally, in registers of 32 bits.
  const int64_t per_band = sums.getDimSize(1) * sums.getElementTypeBitWidth() / 64;
  return repeat(repeat(sums.getElementType(), per_band), sums.getDimSize(0) / kInstructionRows);
}

LogicalResult CheckWarpgroupOperation(mlir::Operation* op) {
  if (auto product = llvm::dyn_cast<nvgpu::WarpgroupMmaOp>(op)) return CheckProduct(product);
  auto store = llvm::dyn_cast<nvgpu::WarpgroupMmaStoreOp>(op);
  if (!store) return success();
  const mlir::MemRefType target = store.getDstMemref().getType();
  if (target.getRank() == 2 && target.getElementType().isF32()) return success();
  return op->emitOpError() << "needs a memref of f32 with two dimensions, not " << target;
}

void ExpandWarpgroupOperations(gpu::GPUModuleOp module) {
  module.walk([](mlir::Operation* op) {
    if (auto product = llvm::dyn_cast<nvgpu::WarpgroupMmaOp>(op)) {
      Replace(op, [&](Builder& builder) { return Multiply(builder, product); });
    } else if (auto store = llvm::dyn_cast<nvgpu::WarpgroupMmaStoreOp>(op)) {
      Store(store);
    }
  });
}

}  // namespace kiln
