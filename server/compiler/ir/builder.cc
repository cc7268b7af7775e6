#include "server/compiler/ir/builder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace kiln {

namespace arith = mlir::arith;
namespace vector = mlir::vector;
using mlir::Type;
using mlir::Value;

Value IntegerConstant(Builder& builder, Type type, int64_t value) {
  const Type element = mlir::getElementTypeOrSelf(type);
  const unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  mlir::TypedAttr constant =
      builder.getIntegerAttr(element, llvm::APInt(64, value).sextOrTrunc(bits));
  if (const auto shaped = llvm::dyn_cast<mlir::VectorType>(type))
    constant = mlir::DenseElementsAttr::get(shaped, constant);
  return arith::ConstantOp::create(builder, constant);
}

Value FloatConstant(Builder& builder, Type type, const llvm::APFloat& value) {
  mlir::TypedAttr constant = builder.getFloatAttr(mlir::getElementTypeOrSelf(type), value);
  if (const auto shaped = llvm::dyn_cast<mlir::VectorType>(type))
    constant = mlir::DenseElementsAttr::get(shaped, constant);
  return arith::ConstantOp::create(builder, constant);
}

Type WithElement(Type type, Type element) {
  auto shaped = llvm::dyn_cast<mlir::VectorType>(type);
  return shaped ? shaped.clone(element) : element;
}

Value Resize(Builder& builder, Value value, Type element, bool is_signed) {
  const Type own = mlir::getElementTypeOrSelf(value);
  const Type type = WithElement(value.getType(), element);
  if (own == element) return value;
  if (own.isIndex() || element.isIndex()) {
    if (is_signed) return arith::IndexCastOp::create(builder, type, value);
    return arith::IndexCastUIOp::create(builder, type, value);
  }
  const bool narrows = element.getIntOrFloatBitWidth() < own.getIntOrFloatBitWidth();
  if (llvm::isa<mlir::FloatType>(element)) {
    if (narrows) return arith::TruncFOp::create(builder, type, value);
    return arith::ExtFOp::create(builder, type, value);
  }
  if (narrows) return arith::TruncIOp::create(builder, type, value);
  if (is_signed) return arith::ExtSIOp::create(builder, type, value);
  return arith::ExtUIOp::create(builder, type, value);
}

Value CallIntrinsic(Builder& builder, const llvm::Twine& name, Type result,
                    mlir::ValueRange operands) {
  return mlir::LLVM::CallIntrinsicOp::create(builder, result, builder.getStringAttr(name), operands)
      .getResult(0);
}

Value CastAhead(Builder& builder, Value value, Type type) {
  if (value.getType() == type) return value;
  return mlir::UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

Value MapElements(Builder& builder, Type type, mlir::ValueRange operands,
                  llvm::function_ref<Value(mlir::ValueRange)> scalar) {
  const auto shaped = llvm::dyn_cast<mlir::VectorType>(type);
  if (!shaped) return scalar(operands);
  const auto parts = llvm::map_to_vector(
      operands, [&](Value operand) { return vector::ToElementsOp::create(builder, operand); });
  llvm::SmallVector<Value> results;
  for (int64_t i = 0; i < shaped.getNumElements(); ++i) {
    results.push_back(
        scalar(llvm::map_to_vector(parts, [&](auto part) -> Value { return part.getResult(i); })));
  }
  return vector::FromElementsOp::create(builder, shaped, results);
}

mlir::ValueRange If(Builder& builder, Value condition, mlir::TypeRange types, Branch then,
                    Branch otherwise) {
  auto op = mlir::scf::IfOp::create(builder, types, condition);
  const mlir::OpBuilder::InsertionGuard guard(builder);
  for (auto [region, branch] : llvm::zip(op->getRegions(), std::array{then, otherwise})) {
    if (!branch) continue;
    builder.createBlock(&region);
    mlir::scf::YieldOp::create(builder, branch());
  }
  return op.getResults();
}

void Replace(mlir::Operation* op, llvm::function_ref<Value(Builder&)> build) {
  Builder builder(op->getLoc(), op);
  op->getResult(0).replaceAllUsesWith(build(builder));
  op->erase();
}

}  // namespace kiln
