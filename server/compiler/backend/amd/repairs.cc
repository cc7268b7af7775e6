#include "server/compiler/backend/amd/repairs.h"

#include <re2/re2.h>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/MDBuilder.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/kernels.h"

namespace kiln {

void MoveAllocasToStack(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (slot == nullptr || slot->getAddressSpace() != kGenericSpace) continue;
    llvm::IRBuilder<> builder(slot);
    llvm::AllocaInst* moved =
        builder.CreateAlloca(slot->getAllocatedType(), kPrivateSpace, slot->getArraySize());
    moved->setAlignment(slot->getAlign());
    // A lifetime marker may not refer to a cast of a slot. It is only a hint, so it is turned off.
    for (llvm::User* user : llvm::make_early_inc_range(slot->users())) {
      if (auto* marker = llvm::dyn_cast<llvm::LifetimeIntrinsic>(user))
        marker->setArgOperand(0, llvm::PoisonValue::get(slot->getType()));
    }
    slot->replaceAllUsesWith(builder.CreateAddrSpaceCast(moved, slot->getType()));
    slot->eraseFromParent();
  }
}

void KeepDivisionsDefined(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (instruction.getOpcode() != llvm::Instruction::FDiv) continue;
    instruction.setHasApproxFunc(false);
    // The optimizer takes the reciprocal of a constant divisor only where that is safe.
    if (!llvm::isa<llvm::Constant>(instruction.getOperand(1)))
      instruction.setHasAllowReciprocal(false);
    if (instruction.getType()->getScalarType()->isFloatTy()) {
      instruction.setMetadata(llvm::LLVMContext::MD_fpmath,
                              llvm::MDBuilder(function.getContext()).createFPMath(2.5F));
    }
  }
}

void KeepTensorCopiesInOrder(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (call == nullptr) continue;
    const llvm::StringRef name = call->getCalledFunction()->getName();
    const bool waits = name == "llvm.amdgcn.s.wait.tensorcnt";
    if (!waits && !name.starts_with("llvm.amdgcn.tensor.")) continue;
    // A fence within one thread binds only the compiler, and becomes no instruction.
    llvm::IRBuilder<>(waits ? instruction.getNextNode() : &instruction)
        .CreateFence(llvm::AtomicOrdering::AcquireRelease, llvm::SyncScope::SingleThread);
  }
}

void ScalarizeSingleElements(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(instruction.getType());
    if (type == nullptr || type->getNumElements() != 1) continue;
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    const bool is_copysign = call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::copysign;
    const auto* binary = llvm::dyn_cast<llvm::BinaryOperator>(&instruction);
    const bool is_narrow_and_widened = binary != nullptr && type->getScalarSizeInBits() < 16 &&
                                       llvm::any_of(binary->users(), llvm::IsaPred<llvm::ZExtInst>);
    if (!is_copysign && !is_narrow_and_widened) continue;
    llvm::IRBuilder<> builder(&instruction);
    llvm::Value* left = builder.CreateExtractElement(instruction.getOperand(0), uint64_t{0});
    llvm::Value* right = builder.CreateExtractElement(instruction.getOperand(1), uint64_t{0});
    llvm::Value* scalar = is_copysign ? builder.CreateCopySign(left, right, &instruction)
                                      : builder.CreateBinOp(binary->getOpcode(), left, right);
    instruction.replaceAllUsesWith(
        builder.CreateInsertElement(instruction.getType(), scalar, uint64_t{0}));
    instruction.eraseFromParent();
  }
}

std::string FindAmdNameFault(const llvm::GlobalValue& symbol) {
  static const RE2 plain(R"([A-Za-z_$.][\w$.]*)");
  static const RE2 reserved(
      R"(([vsa]|acc|ttmp)\d+|(exec|vcc|flat_scratch|xnack_mask|tba|tma)(_lo|_hi)?|(src_)?(execz|vccz|scc|lds_direct|pops_exiting_wave_id|(shared|private)_(base|limit))|m0|null|pc|\.)");
  // LLVM prints these without the quotes that they need, or they mean something else.
  static const RE2 misread(R"(\d.*|\$|.*@.*)");
  const std::string name = symbol.getName().str();
  if (symbol.getAddressSpace() != kSharedSpace &&
      (RE2::FullMatch(name, misread) || (name.starts_with(".L") && !symbol.hasLocalLinkage()))) {
    return "has a name that the AMD assembler does not take; use no '@', and start with a letter "
           "or '_'";
  }
  const auto* function = llvm::dyn_cast<llvm::Function>(&symbol);
  if (function != nullptr && IsKernel(*function)) {
    return RE2::FullMatch(name, plain) ? ""
                                       : "has a name that the AMD assembler does not take; use "
                                         "only letters, digits and '_$.', and no digit first";
  }
  if (symbol.getAddressSpace() == kSharedSpace) return "";
  if (RE2::FullMatch(name, reserved))
    return "has the name of a register, which the AMD assembler does not take";
  const bool is_printable =
      llvm::all_of(name, [](char c) { return llvm::isPrint(c) && c != '"' && c != '\\'; });
  return is_printable ? ""
                      : "has a name that the AMD assembler does not take; use printable ASCII "
                        "without quotes or backslashes";
}

}  // namespace kiln
