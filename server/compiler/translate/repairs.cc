#include "server/compiler/translate/repairs.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Instructions.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/kernels.h"

namespace kiln {
namespace {

constexpr llvm::Align kWidestAccess = llvm::Align::Constant<16>();

// What the instruction claims of the address that `use` gives it.
llvm::MaybeAlign ClaimedAlignment(const llvm::Use& use) {
  const llvm::User* user = use.getUser();
  if (const auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(user)) return update->getAlign();
  if (const auto* exchange = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(user))
    return exchange->getAlign();
  if (llvm::getLoadStorePointerOperand(user) == use.get()) return llvm::getLoadStoreAlignment(user);
  const auto* call = llvm::dyn_cast<llvm::CallBase>(user);
  return call != nullptr && call->isArgOperand(&use) ? call->getParamAlign(use.getOperandNo())
                                                     : std::nullopt;
}

// Follows the variable's address through whatever is computed from it.
llvm::Align NeededAlignment(const llvm::GlobalVariable& variable, const Backend& backend) {
  const uint64_t bytes = variable.getDataLayout().getTypeAllocSize(variable.getValueType());
  llvm::Align needed;
  llvm::SmallSetVector<const llvm::Value*, 16> derived;
  derived.insert(&variable);
  for (size_t i = 0; i < derived.size(); ++i) {
    for (const llvm::Use& use : derived[i]->uses()) {
      const llvm::User* user = use.getUser();
      needed = std::max(needed, ClaimedAlignment(use).valueOrOne());
      const auto* call = llvm::dyn_cast<llvm::CallBase>(user);
      const llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
      if (callee != nullptr && !callee->isDeclaration() &&
          use.getOperandNo() < callee->arg_size()) {
        derived.insert(callee->getArg(use.getOperandNo()));
      } else if (call != nullptr) {
        needed = std::max(needed, backend.AlignmentFor(*call, bytes));
      } else if (const auto* exit = llvm::dyn_cast<llvm::ReturnInst>(user)) {
        derived.insert_range(exit->getFunction()->users());
      } else if (const auto* store = llvm::dyn_cast<llvm::StoreInst>(user)) {
        // Once the address is in memory, it can be used for anything.
        if (store->getValueOperand() == use.get() && variable.getAddressSpace() == kSharedSpace)
          needed = std::max(needed, kWidestAccess);
      } else if (!llvm::isa<llvm::LoadInst, llvm::AtomicRMWInst, llvm::AtomicCmpXchgInst,
                            llvm::CmpInst, llvm::GlobalValue>(user)) {
        derived.insert(user);
      }
    }
  }
  return needed;
}

}  // namespace

void MakeDynamicSharedExternal(llvm::Module& module) {
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (variable.getAddressSpace() != kSharedSpace || variable.isDeclaration() ||
        !variable.getValueType()->isEmptyTy())
      continue;
    // Only a local symbol can have any name.
    const bool is_plain =
        llvm::all_of(variable.getName(), [](char c) { return llvm::isAlnum(c) || c == '_'; });
    if (!variable.hasName() || !is_plain) variable.setName("__kiln_dynamic_shared");
    variable.setInitializer(nullptr);
    variable.setComdat(nullptr);
    variable.setLinkage(llvm::GlobalValue::ExternalLinkage);
    variable.setAlignment(std::max(variable.getAlign().valueOrOne(), kWidestAccess));
  }
}

void MarkConvergent(llvm::Module& module) {
  std::vector<llvm::Function*> pending;
  for (llvm::Function& function : module) {
    if (function.isConvergent()) pending.push_back(&function);
  }
  while (!pending.empty()) {
    llvm::Function* callee = pending.back();
    pending.pop_back();
    for (llvm::User* user : callee->users()) {
      auto* call = llvm::dyn_cast<llvm::CallBase>(user);
      if (call == nullptr || call->getFunction()->isConvergent() || IsKernel(*call->getFunction()))
        continue;
      call->getFunction()->setConvergent();
      pending.push_back(call->getFunction());
    }
  }
}

void AlignVariables(llvm::Module& module, const Backend& backend) {
  const llvm::DataLayout& layout = module.getDataLayout();
  for (llvm::GlobalVariable& variable : module.globals()) {
    // Whoever defines an external variable aligns it, but dynamic shared memory has no definition.
    const bool is_shared = variable.getAddressSpace() == kSharedSpace;
    if (variable.hasAppendingLinkage() || (variable.isDeclaration() && !is_shared)) continue;
    llvm::Align needed = NeededAlignment(variable, backend);
    // Where none is stated, LLVM counts on the preferred alignment, but may give only the type's.
    if (!variable.getAlign() &&
        (is_shared || needed > layout.getABITypeAlign(variable.getValueType())))
      needed = std::max(needed, layout.getPreferredAlign(&variable));
    if (needed > variable.getAlign().value_or(layout.getABITypeAlign(variable.getValueType())))
      variable.setAlignment(needed);
  }
}

}  // namespace kiln
