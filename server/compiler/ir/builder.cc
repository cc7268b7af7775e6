#include "server/compiler/ir/builder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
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
  return IntegerConstant(builder, type, llvm::APInt(64, value));
}

Value IntegerConstant(Builder& builder, Type type, const llvm::APInt& value) {
  const Type element = mlir::getElementTypeOrSelf(type);
  const unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  mlir::TypedAttr constant = builder.getIntegerAttr(element, value.sextOrTrunc(bits));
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

Value ThreadNumber(Builder& builder) {
  namespace gpu = mlir::gpu;
  Value number = gpu::ThreadIdOp::create(builder, gpu::Dimension::z);
  for (const gpu::Dimension dimension : {gpu::Dimension::y, gpu::Dimension::x}) {
    number = arith::MulIOp::create(builder, number, gpu::BlockDimOp::create(builder, dimension));
    number = arith::AddIOp::create(builder, number, gpu::ThreadIdOp::create(builder, dimension));
  }
  return number;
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

void ChangeTypes(mlir::Operation* op, llvm::function_ref<Type(Type)> retype,
                 llvm::function_ref<Value(Builder&, Value, Type)> convert) {
  Builder builder(op->getLoc(), op);
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    const Type type = retype(operand.get().getType());
    if (type != operand.get().getType()) operand.set(convert(builder, operand.get(), type));
  }
  builder.setInsertionPointAfter(op);
  for (mlir::OpResult result : op->getResults()) {
    const Type own = result.getType();
    if (retype(own) == own) continue;
    result.setType(retype(own));
    const Value back = convert(builder, result, own);
    result.replaceAllUsesExcept(back, back.getDefiningOp());
  }
}

void ChangeWidths(mlir::Operation* op, llvm::function_ref<Type(Type)> new_element) {
  ChangeTypes(
      op,
      [&](Type type) { return WithElement(type, new_element(mlir::getElementTypeOrSelf(type))); },
      [](Builder& builder, Value value, Type type) {
        return Resize(builder, value, mlir::getElementTypeOrSelf(type), /*is_signed=*/true);
      });
}

void Flatten(mlir::Operation* op) {
  const auto flatten = [](mlir::Type type) -> mlir::Type {
    const auto shaped = llvm::dyn_cast<mlir::VectorType>(type);
    return shaped ? mlir::VectorType::get(shaped.getNumElements(), shaped.getElementType()) : type;
  };
  ChangeTypes(op, flatten, [](Builder& builder, Value value, mlir::Type type) {
    return mlir::vector::ShapeCastOp::create(builder, type, value);
  });
}

void Replace(mlir::Operation* op, llvm::function_ref<Value(Builder&)> build) {
  Builder builder(op->getLoc(), op);
  op->getResult(0).replaceAllUsesWith(build(builder));
  op->erase();
}

}  // namespace kiln
