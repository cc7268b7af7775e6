#include "tests/executor/values.h"

namespace kiln::executor {
namespace {

using llvm::APInt;

uint8_t junk_byte = 0;

}  // namespace

uint8_t JunkByte() { return junk_byte; }
void SetJunkByte(uint8_t byte) { junk_byte = byte; }

APInt ToBits(Value value, const llvm::DataLayout& layout) {
  const unsigned width = layout.getTypeSizeInBits(value->getType());
  if (llvm::isa<llvm::UndefValue>(value)) {
    return APInt::getSplat(llvm::alignTo(width, 8), APInt(8, junk_byte)).trunc(width);
  }
  if (value->isNullValue()) return APInt::getZero(width);
  if (value->getType()->isVectorTy()) {
    APInt bits = APInt::getZero(width);
    for (const auto [index, element] : llvm::enumerate(Members(value))) {
      const APInt part = ToBits(element, layout);
      bits.insertBits(part, index * part.getBitWidth());
    }
    return bits;
  }
  if (value->getType()->isFloatingPointTy()) return ToFloat(value).bitcastToAPInt();
  if (value->getType()->isPointerTy()) value = llvm::cast<llvm::Constant>(value->getOperand(0));
  return value->getUniqueInteger().zextOrTrunc(width);
}

Value FromBits(llvm::Type* type, const APInt& bits, const llvm::DataLayout& layout) {
  if (auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type)) {
    const unsigned width = layout.getTypeSizeInBits(vector->getElementType());
    Values elements;
    for (unsigned i = 0; i < vector->getNumElements(); ++i) {
      elements.push_back(
          FromBits(vector->getElementType(), bits.extractBits(width, i * width), layout));
    }
    return FromMembers(type, elements);
  }
  const APInt own = bits.zextOrTrunc(layout.getTypeSizeInBits(type));
  if (type->isFloatingPointTy())
    return llvm::ConstantFP::get(type, llvm::APFloat(type->getFltSemantics(), own));
  Value integer = llvm::ConstantInt::get(type->getContext(), own);
  return type->isPointerTy() ? llvm::ConstantExpr::getIntToPtr(integer, type) : integer;
}

Value Junk(llvm::Type* type, const llvm::DataLayout& layout) {
  Value poison = llvm::PoisonValue::get(type);
  if (!type->isAggregateType()) return FromBits(type, ToBits(poison, layout), layout);
  Values members = Members(poison);
  for (Value& member : members) member = Junk(member->getType(), layout);
  return FromMembers(type, members);
}

uint64_t ToInteger(Value value) {
  if (llvm::isa<llvm::UndefValue>(value)) Fail("the kernel depends on poison");
  if (value->isNullValue()) return 0;
  if (value->getType()->isPointerTy()) value = llvm::cast<llvm::Constant>(value->getOperand(0));
  return value->getUniqueInteger().zextOrTrunc(64).getZExtValue();
}

Value FromInteger(llvm::Type* type, uint64_t value) {
  if (type->isPointerTy()) {
    return llvm::ConstantExpr::getIntToPtr(
        FromInteger(llvm::Type::getInt64Ty(type->getContext()), value), type);
  }
  return llvm::ConstantInt::get(type, APInt(64, value).zextOrTrunc(type->getIntegerBitWidth()));
}

const llvm::APFloat& ToFloat(Value value) {
  if (llvm::isa<llvm::UndefValue>(value)) Fail("the kernel depends on poison");
  return llvm::cast<llvm::ConstantFP>(value)->getValueAPF();
}

double ToDouble(Value value) { return ToFloat(value).convertToDouble(); }

Value FromDouble(llvm::Type* type, double value, llvm::RoundingMode mode) {
  llvm::APFloat number(value);
  bool inexact = false;
  number.convert(type->getFltSemantics(), mode, &inexact);
  return llvm::ConstantFP::get(type, number);
}

Values Members(Value aggregate) {
  Values members;
  while (Value member = aggregate->getAggregateElement(members.size())) members.push_back(member);
  return members;
}

Value FromMembers(llvm::Type* type, Arguments members) {
  if (auto* array = llvm::dyn_cast<llvm::ArrayType>(type))
    return llvm::ConstantArray::get(array, members);
  if (auto* record = llvm::dyn_cast<llvm::StructType>(type))
    return llvm::ConstantStruct::get(record, members);
  return llvm::ConstantVector::get(members);
}

Value Elementwise(llvm::Type* type, Arguments arguments,
                  llvm::function_ref<Value(llvm::Type*, Arguments)> scalar) {
  auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  if (vector == nullptr) {
    return llvm::any_of(arguments, llvm::IsaPred<llvm::PoisonValue>) ? llvm::PoisonValue::get(type)
                                                                     : scalar(type, arguments);
  }
  Values results;
  for (unsigned i = 0; i < vector->getNumElements(); ++i) {
    Values elements;
    for (Value argument : arguments) {
      elements.push_back(argument->getType()->isVectorTy() ? argument->getAggregateElement(i)
                                                           : argument);
    }
    results.push_back(Elementwise(vector->getElementType(), elements, scalar));
  }
  return FromMembers(type, results);
}

}  // namespace kiln::executor
