// What lowering refuses before it starts, so that the error is in the user's terms.
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/lower/memory.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace arith = mlir::arith;
namespace gpu = mlir::gpu;
namespace memref = mlir::memref;
namespace vector = mlir::vector;

bool IsKnownSpace(mlir::Attribute space) {
  return !space || llvm::isa<mlir::IntegerAttr, gpu::AddressSpaceAttr>(space) ||
         VendorOfDialect(space.getDialect().getNamespace()) != nullptr;
}

// Why the chip cannot hold a value of this type, or null.
const char* FindFault(const Lowering& lowering, mlir::Type type) {
  if (llvm::isa<mlir::TensorType>(type)) return "bufferize tensors into memrefs first";
  if (const auto shaped = llvm::dyn_cast<mlir::VectorType>(type); shaped && shaped.isScalable())
    return "GPUs have no scalable vectors";
  if (auto shaped = llvm::dyn_cast<mlir::MemRefType>(type); shaped && !shaped.isStrided())
    return "only strided layouts can be lowered";
  if (const auto shaped = llvm::dyn_cast<mlir::BaseMemRefType>(type);
      shaped && !IsKnownSpace(shaped.getMemorySpace()))
    return "its memory space is unknown";
  if (llvm::isa<mlir::Float80Type, mlir::FloatTF32Type, mlir::NoneType, mlir::TupleType>(type) ||
      type.isInteger(0))
    return "GPUs have no such values";
  if (const auto matrix = llvm::dyn_cast<gpu::MMAMatrixType>(type))
    return lowering.backend.lowering->FindFault(matrix);
  if (llvm::isa<gpu::GPUDialect>(type.getDialect())) return "only host code can use that";
  if (const auto complex = llvm::dyn_cast<mlir::ComplexType>(type))
    return FindFault(lowering, complex.getElementType());
  const auto shaped = llvm::dyn_cast<mlir::ShapedType>(type);
  return shaped ? FindFault(lowering, shaped.getElementType()) : nullptr;
}

LogicalResult CheckSignature(const Lowering& lowering, mlir::FunctionOpInterface function) {
  for (const bool is_result : {false, true}) {
    for (const mlir::Type type :
         is_result ? function.getResultTypes() : function.getArgumentTypes()) {
      const auto memref = llvm::dyn_cast<mlir::BaseMemRefType>(type);
      const char* fault = FindFault(lowering, type);
      if (fault == nullptr && lowering.options.bare_pointers() && memref &&
          !mlir::LLVMTypeConverter::canConvertToBarePtr(memref)) {
        fault = "a bare pointer needs a static shape and layout";
      }
      if (is_result && memref && !memref.hasRank())
        fault = "device code can return only ranked memrefs";
      if (fault != nullptr)
        return function.emitError() << "@" << function.getName()
                                    << (is_result ? " gives " : " takes ") << type << "; " << fault;
    }
  }
  return success();
}

LogicalResult CheckAllocation(const Lowering& lowering, mlir::Operation* op) {
  const auto type = llvm::cast<mlir::MemRefType>(op->getResult(0).getType());
  if (IsShared(type)) {
    if (type.hasStaticShape() && type.getLayout().isIdentity()) return success();
    return op->emitOpError() << "in shared memory needs a static shape and no layout; for a size "
                                "that the launch gives, use gpu.dynamic_shared_memory";
  }
  if (llvm::isa<memref::AllocaOp>(op)) {
    if (!type.getMemorySpace() || IsPrivate(type)) return success();
    return op->emitOpError() << "cannot put memory of the space " << type.getMemorySpace()
                             << " on the stack";
  }
  if (IsPrivate(type) || lowering.converter.getIndexTypeBitwidth() == 64) return success();
  return op->emitOpError() << "on the heap needs an index of 64 bits";
}

LogicalResult CheckMemory(const Lowering& lowering, mlir::Operation* op) {
  if (llvm::isa<memref::AllocOp, memref::AllocaOp, memref::ReallocOp>(op))
    return CheckAllocation(lowering, op);
  if (llvm::isa<memref::CopyOp>(op) &&
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<mlir::UnrankedMemRefType>)) {
    return op->emitOpError() << "needs ranked memrefs; cast them first";
  }
  if (auto address = llvm::dyn_cast<memref::ExtractAlignedPointerAsIndexOp>(op);
      address && lowering.converter.getIndexTypeBitwidth() < 64 &&
      !IsShared(address.getSource().getType())) {
    return op->emitOpError() << "needs an index of 64 bits, to hold an address";
  }
  if (auto loop = llvm::dyn_cast<memref::GenericAtomicRMWOp>(op);
      loop && llvm::any_of(loop.getRegion().front(),
                           [](mlir::Operation& inner) { return inner.getNumRegions() > 0; })) {
    return op->emitOpError() << "can have no control flow in its body; use arith.select";
  }
  const bool is_atomic = llvm::isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>(op);
  if (!is_atomic && !llvm::isa<vector::TypeCastOp>(op)) return success();
  const mlir::Type element =
      mlir::getElementTypeOrSelf(mlir::getElementTypeOrSelf(op->getResult(0)));
  if (!element.isIntOrFloat() ||
      llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()))
    return success();
  return op->emitOpError() << "needs elements of 8, 16, 32 or 64 bits, not " << element;
}

LogicalResult CheckOperands(const Lowering& lowering, mlir::Operation* op) {
  const auto element = [](mlir::Value value) { return mlir::getElementTypeOrSelf(value); };
  if (llvm::isa<gpu::AllReduceOp, gpu::SubgroupReduceOp>(op) &&
      !element(op->getResult(0)).isSignlessIntOrFloat()) {
    return op->emitOpError() << "needs signless integers, such as i32";
  }
  if (llvm::isa<gpu::SubgroupBroadcastOp, gpu::WarpExecuteOnLane0Op>(op)) {
    for (const mlir::Type type : op->getResultTypes()) {
      if (!lowering.converter.convertType(type))
        return op->emitOpError() << "cannot move " << type << " between lanes";
    }
  }
  if (llvm::isa<vector::BitCastOp>(op) && lowering.converter.getIndexTypeBitwidth() != 64 &&
      element(op->getOperand(0)).isIndex() != element(op->getResult(0)).isIndex()) {
    return op->emitOpError() << "takes an index to have 64 bits; use arith.index_cast";
  }
  if (auto print = llvm::dyn_cast<gpu::PrintfOp>(op)) {
    for (const mlir::Type type : print.getArgs().getTypes()) {
      if (type.isIntOrFloat() && type.getIntOrFloatBitWidth() > 64)
        return op->emitOpError() << "cannot print " << type;
    }
  }
  if (llvm::isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op) &&
      WithElement(op->getOperand(1).getType(), element(op->getOperand(0))) !=
          op->getOperand(0).getType()) {
    return op->emitOpError() << "needs one scale for each element; broadcast the scales first";
  }
  if (auto narrowing = llvm::dyn_cast<arith::ArithRoundingModeInterface>(op);
      narrowing && narrowing.getRoundingModeAttr()) {
    // Upstream lowers a stated rounding mode to an intrinsic that neither back end honours.
    if (narrowing.getRoundingModeAttr().getValue() != arith::RoundingMode::to_nearest_even)
      return op->emitOpError() << "can round only to_nearest_even";
    op->removeAttr(narrowing.getRoundingModeAttrName());
  }
  if (auto contraction = llvm::dyn_cast<vector::ContractionOp>(op)) {
    const mlir::Type sum = element(contraction.getAcc());
    for (const mlir::Type factor : {element(contraction.getLhs()), element(contraction.getRhs())}) {
      const bool widens = factor.isSignlessIntOrFloat() && sum.isSignlessIntOrFloat() &&
                          factor.isInteger() == sum.isInteger() &&
                          factor.getIntOrFloatBitWidth() < sum.getIntOrFloatBitWidth();
      if (factor != sum && !widens)
        return op->emitOpError() << "cannot widen " << factor << " to " << sum;
    }
  }
  return success();
}

LogicalResult CheckOperation(const Lowering& lowering, mlir::Operation* op) {
  const llvm::StringRef name = op->getName().getStringRef();
  if (name == "vector.print")
    return op->emitOpError() << "calls the host's runtime; use gpu.printf";
  if (auto function = llvm::dyn_cast<mlir::FunctionOpInterface>(op);
      function && failed(CheckSignature(lowering, function)))
    return failure();
  for (const mlir::Type type : op->getResultTypes()) {
    if (const char* fault = FindFault(lowering, type))
      return op->emitOpError() << "gives " << type << "; " << fault;
  }
  return failure(failed(CheckMemory(lowering, op)) || failed(CheckOperands(lowering, op)) ||
                 failed(lowering.backend.lowering->Check(op)));
}

}  // namespace

LogicalResult CheckOperations(const Lowering& lowering) {
  return failure(
      lowering.module
          ->walk<mlir::WalkOrder::PreOrder>(
              [&](mlir::Operation* op) -> mlir::WalkResult { return CheckOperation(lowering, op); })
          .wasInterrupted());
}

}  // namespace kiln
