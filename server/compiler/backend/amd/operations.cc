#include "server/compiler/backend/amd/operations.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/TargetParser/TargetParser.h"
#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/ir/builder.h"

namespace kiln {
namespace {

namespace amdgpu = mlir::amdgpu;
namespace arith = mlir::arith;
namespace vector = mlir::vector;
using mlir::Type;
using mlir::Value;

bool HasFloat8(llvm::StringRef chip, Type type) {
  if (chip == "gfx942") return llvm::isa<mlir::Float8E4M3FNUZType, mlir::Float8E5M2FNUZType>(type);
  return (chip == "gfx950" || llvm::AMDGPU::getIsaVersion(chip).Major >= 12) &&
         llvm::isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(type);
}

bool CanWorkOn(llvm::StringRef operation, Type type, llvm::StringRef chip) {
  const Type element = mlir::getElementTypeOrSelf(type);
  const auto shaped = llvm::dyn_cast<mlir::VectorType>(type);
  const unsigned bits = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 32;
  if (operation.contains("raw_buffer"))
    return (!shaped || shaped.getRank() == 1) && bits >= 8 && llvm::isPowerOf2_32(bits);
  if (operation.ends_with("swizzle_bitmode") || operation.ends_with("permlane_swap")) {
    // These move whole words.
    const int64_t all_bits = bits * (shaped ? shaped.getNumElements() : 1);
    return all_bits <= 32 || all_bits % 32 == 0;
  }
  return !operation.ends_with("fp8") || bits != 8 || HasFloat8(chip, element);
}

// These conversions pick a pair of elements out of one word. Upstream would keep only the low
// bits of a position that lies outside the word.
LogicalResult CheckPairPosition(mlir::Operation* op) {
  const bool widens_pair = llvm::isa<amdgpu::ExtPackedFp8Op, amdgpu::ScaledExtPackedOp>(op) &&
                           llvm::isa<mlir::VectorType>(op->getResult(0).getType());
  if (!widens_pair && !llvm::isa<amdgpu::PackedScaledTruncOp>(op)) return success();
  const Type packed =
      mlir::getElementTypeOrSelf(widens_pair ? op->getOperand(0) : op->getResult(0));
  const int64_t pairs = 16 / packed.getIntOrFloatBitWidth();
  const int64_t position = op->getAttrOfType<mlir::IntegerAttr>("index").getInt();
  if (position < pairs) return success();
  return op->emitOpError() << "picks pair " << position << " of a word that holds " << pairs
                           << " pairs of " << packed;
}

// Upstream's size of a buffer leaves out the memref's offset, which every access adds, and is
// wrong for elements of index type. The last elements would then be out of bounds.
void StateBufferSize(amdgpu::FatRawBufferCastOp cast, unsigned index_bits) {
  const mlir::MemRefType type = cast.getSource().getType();
  const Type element = type.getElementType();
  if (cast.getValidBytes() || !element.isIntOrIndexOrFloat()) return;
  Builder builder(cast.getLoc(), cast);
  const Type i64 = builder.getI64Type();
  auto layout = mlir::memref::ExtractStridedMetadataOp::create(builder, cast.getSource());
  Value count = IntegerConstant(builder, i64, type.getRank() == 0 ? 1 : 0);
  for (const auto [size, stride] : llvm::zip(layout.getSizes(), layout.getStrides())) {
    const Value wide_size = Resize(builder, size, i64);
    count = arith::MaxUIOp::create(
        builder, count, arith::MulIOp::create(builder, wide_size, Resize(builder, stride, i64)));
  }
  if (!cast.getResetOffset())
    count = arith::AddIOp::create(builder, count, Resize(builder, layout.getOffset(), i64));
  const unsigned bits = element.isIndex() ? index_bits : element.getIntOrFloatBitWidth();
  cast.getValidBytesMutable().assign(
      arith::MulIOp::create(builder, count, IntegerConstant(builder, i64, bits / 8)));
}

// gfx950 also has the sparse products of gfx942, which take bf16 as integers. Upstream passes it
// as floats there.
void MultiplyShortSparseBf16(amdgpu::SparseMFMAOp op) {
  const auto a = llvm::cast<mlir::VectorType>(op.getSourceA().getType());
  if (!a.getElementType().isBF16() || a.getNumElements() != 4) return;
  Replace(op, [&](Builder& builder) {
    const auto cast = [&](Value value, Type type) -> Value {
      return mlir::LLVM::BitcastOp::create(builder, type, value);
    };
    const auto as_integers = [&](Value value) {
      return cast(value, WithElement(value.getType(), builder.getI16Type()));
    };
    return CallIntrinsic(
        builder,
        llvm::formatv("llvm.amdgcn.smfmac.f32.{0}x{1}x{2}.bf16", op.getM(), op.getN(), op.getK()),
        op.getType(),
        {as_integers(op.getSourceA()), as_integers(op.getSourceB()), op.getDestC(),
         cast(op.getSparseIdx(), builder.getI32Type()), Int32(builder, op.getCbsz()),
         Int32(builder, op.getAbid())});
  });
}

// The operand that tells v_cvt_scale_pk8 and pk16 which lanes and bytes hold the scales. Upstream
// puts its fields in another order than the chip reads them.
unsigned ScaleSelector(amdgpu::ScaledExtPackedMatrixOp op) {
  const unsigned half = op.getFirstScaleLane() / 16;
  const unsigned byte = op.getFirstScaleByte();
  const bool small_blocks = op.getBlockSize() == 16;
  if (mlir::getElementTypeOrSelf(op.getSource()).getIntOrFloatBitWidth() == 8)
    return half | (byte & 2) | (byte & 1) << 2 | (small_blocks ? 8 : 0);
  return half | (byte != 0 ? 2 : 0) | (small_blocks ? 4 : 0);
}

Value WidenMatrix(Builder& builder, amdgpu::ScaledExtPackedMatrixOp op) {
  const auto source = llvm::cast<mlir::VectorType>(op.getSource().getType());
  const Type small = source.getElementType();
  const Type wide = mlir::getElementTypeOrSelf(op.getType());
  const auto as_words = [&](Value packed, int64_t count) -> Value {
    const Type element = mlir::getElementTypeOrSelf(packed);
    const Type bits = builder.getIntegerType(element.getIntOrFloatBitWidth());
    const Type word = builder.getI32Type();
    return mlir::LLVM::BitcastOp::create(
        builder, count == 1 ? word : mlir::VectorType::get(count, word),
        CastAhead(builder, packed, WithElement(packed.getType(), bits)));
  };
  const unsigned bits = small.getIntOrFloatBitWidth();
  const bool has_long_exponent = llvm::isa<mlir::Float8E5M2Type, mlir::Float6E3M2FNType>(small);
  const std::string name =
      llvm::formatv("llvm.amdgcn.cvt.scale.pk{0}.{1}.{2}{3}", source.getNumElements(),
                    wide.isF32()   ? "f32"
                    : wide.isF16() ? "f16"
                                   : "bf16",
                    has_long_exponent ? "bf" : "fp", bits);
  return CallIntrinsic(builder, name, op.getType(),
                       {as_words(op.getSource(), source.getNumElements() * bits / 32),
                        as_words(op.getScale(), 1), Int32(builder, ScaleSelector(op))});
}

// Changes one word of a descriptor for gfx1250's tensor copies, which has four groups of words.
void EditDescriptor(mlir::Operation* op, unsigned group, int64_t word,
                    llvm::function_ref<Value(Builder&, Value)> edit) {
  using Cast = mlir::UnrealizedConversionCastOp;
  Builder builder(op->getLoc(), op->getBlock(), std::next(op->getIterator()));
  const Type four = mlir::VectorType::get(4, builder.getI32Type());
  const Type eight = mlir::VectorType::get(8, builder.getI32Type());
  Value descriptor = op->getResult(0);
  auto unpacked = Cast::create(builder, mlir::TypeRange{four, eight, four, four}, descriptor);
  llvm::SmallVector<Value> groups(unpacked.getResults());
  const Value edited = edit(builder, vector::ExtractOp::create(builder, groups[group], word));
  groups[group] = vector::InsertOp::create(builder, edited, groups[group], word);
  descriptor.replaceAllUsesExcept(Cast::create(builder, descriptor.getType(), groups).getResult(0),
                                  unpacked);
}

// Upstream repeats the tile's third size where its fourth belongs, counted from the innermost. A
// tile of three dimensions must have 0 there.
void CorrectFourthTileSize(amdgpu::MakeDmaDescriptorOp op) {
  if (op.getRank() < 3 || op.getIterationCount()) return;
  EditDescriptor(op, /*group=*/2, /*word=*/3, [&](Builder& builder, Value word) -> Value {
    const Value size = mlir::getValueOrCreateConstantIndexOp(
        builder, op.getLoc(),
        op.getRank() == 3 ? builder.getIndexAttr(0) : op.getMixedSharedSizes()[op.getRank() - 4]);
    const Value upper = arith::ShLIOp::create(builder, Resize(builder, size, builder.getI32Type()),
                                              Int32(builder, 16));
    return arith::OrIOp::create(builder, upper,
                                arith::AndIOp::create(builder, word, Int32(builder, 0xFFFF)));
  });
}

// Bit 31 turns gathering on, and bit 30 says that the indices have 32 bits. Upstream swaps the two.
void CorrectGatherMode(amdgpu::MakeGatherDmaDescriptorOp op) {
  if (mlir::getElementTypeOrSelf(op.getIndices()).isInteger(32)) return;
  EditDescriptor(op, /*group=*/0, /*word=*/0, [](Builder& builder, Value word) -> Value {
    return arith::XOrIOp::create(builder, word, Int32(builder, int64_t{3} << 30));
  });
}

// Upstream builds a descriptor as if each of its sizes and strides had 64 bits.
template <typename Descriptor>
void WidenSizes(Descriptor op) {
  Builder builder(op.getLoc(), op);
  for (mlir::MutableOperandRange operands :
       {op.getGlobalDynamicSizesMutable(), op.getGlobalDynamicStridesMutable(),
        op.getSharedDynamicSizesMutable(), op.getGlobalIncrementMutable(),
        op.getIterationCountMutable()}) {
    for (mlir::OpOperand& operand : operands)
      operand.set(Resize(builder, operand.get(), builder.getI64Type()));
  }
}

}  // namespace

LogicalResult CheckAmdOperation(mlir::Operation* op, llvm::StringRef chip) {
  const llvm::StringRef name = op->getName().getStringRef();
  if (!name.starts_with("amdgpu.")) return success();
  for (const Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                            llvm::to_vector(op->getResultTypes()))) {
    // The cache's stride is the one operand of a buffer that is not data or an address.
    if (!CanWorkOn(name, type, chip) &&
        !(llvm::isa<amdgpu::FatRawBufferCastOp>(op) && type.isInteger(14)))
      return op->emitOpError() << "cannot work on " << type << " on " << chip;
  }
  return CheckPairPosition(op);
}

void CorrectAmdOperations(mlir::gpu::GPUModuleOp module, llvm::StringRef chip,
                          unsigned index_bits) {
  module.walk([&](amdgpu::FatRawBufferCastOp cast) { StateBufferSize(cast, index_bits); });
  if (chip == "gfx950") module.walk(MultiplyShortSparseBf16);
  // Other chips lack the remaining operations, which are left as they are for the conversion to
  // refuse.
  if (!chip.starts_with("gfx125")) return;
  module.walk([](amdgpu::ScaledExtPackedMatrixOp op) {
    Replace(op, [&](Builder& builder) { return WidenMatrix(builder, op); });
  });
  module.walk(CorrectFourthTileSize);
  module.walk(CorrectGatherMode);
  if (index_bits == 64) return;
  module.walk(WidenSizes<amdgpu::MakeDmaDescriptorOp>);
  module.walk(WidenSizes<amdgpu::MakeGatherDmaDescriptorOp>);
}

}  // namespace kiln
