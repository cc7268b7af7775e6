#include "server/compiler/ir/verifier_guard.h"

#include "mlir/IR/TypeUtilities.h"

namespace kiln {
namespace {

// The verifiers of these operations query the bit width of an element type, and crash unless it is
// an integer or a float.
constexpr std::array kOpsThatNeedElementWidths = {
    "amdgpu.dpp",     "amdgpu.gather_to_lds", "amdgpu.transpose_load", "nvgpu.device_async_copy",
    "nvgpu.ldmatrix", "nvgpu.mma.sp.sync",    "nvgpu.mma.sync"};

LogicalResult Guard(mlir::Operation* op) {
  const llvm::StringRef name = op->getName().getStringRef();
  if (!llvm::is_contained(kOpsThatNeedElementWidths, name)) return success();
  llvm::SmallVector<mlir::Type> types(op->getResultTypes());
  llvm::copy_if(op->getOperandTypes(), std::back_inserter(types), llvm::IsaPred<mlir::ShapedType>);
  if (const auto moved = op->getAttrOfType<mlir::TypeAttr>("transferType"))
    types.push_back(moved.getValue());
  for (const mlir::Type type : types) {
    const bool is_token = type.getDialect().getNamespace() == "nvgpu";
    const bool has_width = name == "amdgpu.dpp" || llvm::isa<mlir::TensorType>(type)
                               ? type.isIntOrFloat()
                               : mlir::getElementTypeOrSelf(type).isIntOrFloat();
    if (!is_token && !has_width) return op->emitOpError() << "cannot work on " << type;
  }
  return success();
}

}  // namespace

LogicalResult GuardVerifier(mlir::Operation* root) {
  return failure(root->walk([](mlir::Operation* op) -> mlir::WalkResult { return Guard(op); })
                     .wasInterrupted());
}

}  // namespace kiln
