#include "tests/executor/instructions.h"

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/Instructions.h"

namespace kiln::executor {
namespace {

using llvm::APInt;
using llvm::Instruction;

Value Offset(const Instruction& instruction, llvm::Type* type, Arguments operands,
             const llvm::DataLayout& layout) {
  // In a pointer into a buffer, only the lowest bits are the offset.
  APInt pointer = ToBits(operands[0], layout);
  APInt address = pointer.trunc(layout.getIndexTypeSizeInBits(type));
  auto step = llvm::gep_type_begin(instruction);
  for (Value operand : operands.drop_front()) {
    const APInt index = operand->getUniqueInteger().sextOrTrunc(address.getBitWidth());
    if (llvm::StructType* record = step.getStructTypeOrNull()) {
      address += layout.getStructLayout(record)->getElementOffset(index.getZExtValue());
    } else {
      address += index * step.getSequentialElementStride(layout);
    }
    ++step;
  }
  pointer.insertBits(address, 0);
  return FromBits(type, pointer, layout);
}

// Whether the operands break a promise of no overflow, which LLVM's folder does not check.
bool Overflows(const Instruction& instruction, const APInt& a, const APInt& b) {
  using Checked = APInt (APInt::*)(const APInt&, bool&) const;
  static const std::map<unsigned, std::pair<Checked, Checked>> operations = {
      {Instruction::Add, {&APInt::sadd_ov, &APInt::uadd_ov}},
      {Instruction::Sub, {&APInt::ssub_ov, &APInt::usub_ov}},
      {Instruction::Mul, {&APInt::smul_ov, &APInt::umul_ov}},
      {Instruction::Shl, {&APInt::sshl_ov, &APInt::ushl_ov}}};
  const auto found = operations.find(instruction.getOpcode());
  if (found == operations.end()) return false;
  const auto overflows = [&](Checked operation) {
    bool overflow = false;
    (void)(a.*operation)(b, overflow);
    return overflow;
  };
  return (instruction.hasNoSignedWrap() && overflows(found->second.first)) ||
         (instruction.hasNoUnsignedWrap() && overflows(found->second.second));
}

Value Freeze(Value value, const llvm::DataLayout& layout) {
  if (!value->getType()->isAggregateType())
    return FromBits(value->getType(), ToBits(value, layout), layout);
  Values members = Members(value);
  for (Value& member : members) member = Freeze(member, layout);
  return FromMembers(value->getType(), members);
}

}  // namespace

Value Compute(const Instruction& instruction, Arguments operands, const llvm::DataLayout& layout) {
  llvm::Type* result = instruction.getType();
  const auto same_bits = [&](llvm::Type* type, Arguments from) {
    return FromBits(type, ToBits(from[0], layout), layout);
  };
  switch (instruction.getOpcode()) {
    case Instruction::Freeze:
      return Freeze(operands[0], layout);
    case Instruction::BitCast:
      return same_bits(result, operands);
    case Instruction::AddrSpaceCast:
    case Instruction::IntToPtr:
    case Instruction::PtrToInt:
      return Elementwise(result, operands, same_bits);
    case Instruction::GetElementPtr:
      return Elementwise(result, operands, [&](llvm::Type* type, Arguments from) {
        return Offset(instruction, type, from, layout);
      });
    case Instruction::ICmp:
      return Elementwise(result, operands, [&](llvm::Type* type, Arguments from) {
        return llvm::ConstantInt::getBool(
            type, llvm::ICmpInst::compare(ToBits(from[0], layout), ToBits(from[1], layout),
                                          llvm::cast<llvm::ICmpInst>(instruction).getPredicate()));
      });
    default:
      break;
  }
  // The vendors' libraries shift too far and convert NaN to integers, knowing that the chip gives
  // some number. So those give junk here, not poison.
  if (instruction.isBinaryOp() && result->isIntOrIntVectorTy()) {
    return Elementwise(result, operands, [&](llvm::Type* type, Arguments from) -> Value {
      if (instruction.isIntDivRem() && from[1]->isNullValue()) Fail("a division by zero");
      if (Overflows(instruction, from[0]->getUniqueInteger(), from[1]->getUniqueInteger()))
        return llvm::PoisonValue::get(type);
      return Freeze(
          llvm::ConstantFoldBinaryOpOperands(instruction.getOpcode(), from[0], from[1], layout),
          layout);
    });
  }
  Value value = llvm::ConstantFoldInstOperands(&instruction, operands, layout);
  if (value == nullptr) Fail("the executor lacks this instruction");
  return llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction) ? Freeze(value, layout) : value;
}

}  // namespace kiln::executor
