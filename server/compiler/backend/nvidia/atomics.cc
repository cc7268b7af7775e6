#include "server/compiler/backend/nvidia/atomics.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FormatVariadic.h"
#include "server/compiler/backend/nvidia/lowering.h"
#include "server/compiler/ir/address_spaces.h"

namespace kiln {
namespace {

using Atomic = llvm::AtomicRMWInst;

uint64_t BitsOf(const Atomic& atomic) {
  return atomic.getDataLayout().getTypeSizeInBits(atomic.getType());
}

// A scope that NVPTX does not know counts as the widest.
bool HasSystemScope(const Atomic& atomic) {
  return !llvm::is_contained(
      {"singlethread", "block", "cluster", "device"},
      atomic.getContext().getSyncScopeName(atomic.getSyncScopeID()).value_or(""));
}

// Whether the atomic must be atomic to other GPUs and the host too. They can reach only global
// memory.
bool IsSeenBySystem(const Atomic& atomic) {
  const llvm::Value* object = llvm::getUnderlyingObject(atomic.getPointerOperand());
  const auto may_be_global = [](const llvm::Value* pointer) {
    return llvm::is_contained({kGenericSpace, kGlobalSpace},
                              pointer->getType()->getPointerAddressSpace());
  };
  return HasSystemScope(atomic) && may_be_global(atomic.getPointerOperand()) &&
         may_be_global(object) && !llvm::isa<llvm::AllocaInst>(object);
}

void Replace(Atomic& atomic, llvm::Value* result) {
  atomic.replaceAllUsesWith(result);
  atomic.eraseFromParent();
}

// The back end exchanges floats and pointers as integers, and does a bitwise operation on a byte
// or a half on the whole word around it. Doing the same here first shows which instruction the
// atomic will really be.
Atomic& AsBackEndSeesIt(Atomic& atomic) {
  llvm::IRBuilder<> builder(&atomic);
  const Atomic::BinOp operation = atomic.getOperation();
  llvm::Type* type = atomic.getType();
  llvm::Value* pointer = atomic.getPointerOperand();
  const auto remake = [&](llvm::Value* place, llvm::Value* operand, llvm::Align alignment) {
    Atomic* remade = builder.CreateAtomicRMW(operation, place, operand, alignment,
                                             atomic.getOrdering(), atomic.getSyncScopeID());
    remade->setVolatile(atomic.isVolatile());
    return remade;
  };
  if (operation == Atomic::Xchg && !type->isIntegerTy()) {
    llvm::Value* bits =
        builder.CreateBitOrPointerCast(atomic.getValOperand(), builder.getIntNTy(BitsOf(atomic)));
    Atomic* exchange = remake(pointer, bits, atomic.getAlign());
    Replace(atomic, builder.CreateBitOrPointerCast(exchange, type));
    return *exchange;
  }
  if (BitsOf(atomic) >= 32 ||
      !llvm::is_contained({Atomic::And, Atomic::Or, Atomic::Xor}, operation))
    return atomic;
  llvm::Type* word = builder.getInt32Ty();
  llvm::Value* byte = builder.CreateAnd(builder.CreatePtrToInt(pointer, word), 3);
  llvm::Value* shift = builder.CreateShl(byte, 3);
  // The rest of the word must not change: `and` needs ones there, and the others zeros.
  const auto invert_for_and = [&](llvm::Value* value) {
    return operation == Atomic::And ? builder.CreateNot(value) : value;
  };
  llvm::Value* operand = invert_for_and(
      builder.CreateShl(builder.CreateZExt(invert_for_and(atomic.getValOperand()), word), shift));
  Atomic* whole =
      remake(builder.CreatePtrAdd(pointer, builder.CreateNeg(byte)), operand, llvm::Align(4));
  Replace(atomic, builder.CreateTrunc(builder.CreateLShr(whole, shift), type));
  return *whole;
}

void PutFencesAround(Atomic& atomic) {
  using Ordering = llvm::AtomicOrdering;
  const Ordering ordering = atomic.getOrdering();
  const llvm::SyncScope::ID scope = HasSystemScope(atomic)
                                        ? llvm::SyncScope::ID{llvm::SyncScope::System}
                                        : atomic.getSyncScopeID();
  llvm::IRBuilder<> builder(&atomic);
  if (isReleaseOrStronger(ordering))
    builder.CreateFence(ordering == Ordering::SequentiallyConsistent ? ordering : Ordering::Release,
                        scope);
  builder.SetInsertPoint(atomic.getNextNode());
  if (isAcquireOrStronger(ordering)) builder.CreateFence(Ordering::Acquire, scope);
}

// LLVM's intrinsics for `atom.sys` cannot tell signed from unsigned, so this uses inline assembly.
void UseSystemScope(Atomic& atomic) {
  static const std::map<Atomic::BinOp, llvm::StringRef> names = {
      {Atomic::Xchg, "exch.b"}, {Atomic::Add, "add.u"},      {Atomic::Sub, "add.u"},
      {Atomic::And, "and.b"},   {Atomic::Or, "or.b"},        {Atomic::Xor, "xor.b"},
      {Atomic::Max, "max.s"},   {Atomic::Min, "min.s"},      {Atomic::UMax, "max.u"},
      {Atomic::UMin, "min.u"},  {Atomic::UIncWrap, "inc.u"}, {Atomic::UDecWrap, "dec.u"},
      {Atomic::FAdd, "add.f"}};
  const uint64_t bits = BitsOf(atomic);
  // The back end does keep the scope of an exchange of 128 bits.
  if (bits > 64 || !names.contains(atomic.getOperation())) return;
  llvm::StringRef name = names.at(atomic.getOperation());
  if (bits == 16) name = atomic.getType()->isBFloatTy() ? "add.noftz.bf" : "add.noftz.f";

  llvm::IRBuilder<> builder(&atomic);
  llvm::Value* pointer = atomic.getPointerOperand();
  llvm::Value* operand = builder.CreateBitCast(atomic.getValOperand(), builder.getIntNTy(bits));
  if (atomic.getOperation() == Atomic::Sub) operand = builder.CreateNeg(operand);
  const llvm::StringRef space = atomic.getPointerAddressSpace() == kGlobalSpace ? ".global" : "";
  const llvm::StringRef constraint = bits == 16 ? "h" : bits == 32 ? "r" : "l";
  auto* assembly = llvm::InlineAsm::get(
      llvm::FunctionType::get(operand->getType(), {pointer->getType(), operand->getType()}, false),
      llvm::formatv("atom.sys{0}.{1}{2} $0, [$1], $2;", space, name, bits).str(),
      ("=" + constraint + ",l," + constraint + ",~{memory}").str(), /*hasSideEffects=*/true);
  Replace(atomic, builder.CreateBitCast(builder.CreateCall(assembly, {pointer, operand}),
                                        atomic.getType()));
}

}  // namespace

void KeepAtomicGuarantees(llvm::Module& module, Workspace& workspace, const MachineSpec& machine) {
  const bool has_scopes = ComputeCapability(machine.chip) >= 60;
  std::vector<Atomic*> atomics;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* atomic = llvm::dyn_cast<Atomic>(&instruction);
      // An under-aligned atomic is left for the back end to refuse.
      if (atomic != nullptr && atomic->getSyncScopeID() != llvm::SyncScope::SingleThread &&
          8 * atomic->getAlign().value() >= BitsOf(*atomic) &&
          (isStrongerThanMonotonic(atomic->getOrdering()) || IsSeenBySystem(*atomic)))
        atomics.push_back(atomic);
    }
  }
  if (atomics.empty()) return;
  const llvm::TargetLowering* lowering = workspace.NewMachine(machine)
                                             .getSubtargetImpl(*atomics[0]->getFunction())
                                             ->getTargetLowering();
  for (Atomic* written : atomics) {
    Atomic& atomic = AsBackEndSeesIt(*written);
    // The others become loops around a cmpxchg, whose ordering and scope the back end keeps.
    if (lowering->shouldExpandAtomicRMWInIR(&atomic) !=
        llvm::TargetLowering::AtomicExpansionKind::None)
      continue;
    PutFencesAround(atomic);
    if (has_scopes && IsSeenBySystem(atomic)) UseSystemScope(atomic);
  }
}

}  // namespace kiln
