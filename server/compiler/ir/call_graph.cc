#include "server/compiler/ir/call_graph.h"

#include <re2/re2.h>

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Mangler.h"

namespace kiln {
namespace {

bool MayGrowStack(const llvm::Instruction& instruction) {
  static const RE2 calls_or_allocates(R"(\b(call|alloca)\b)", RE2::Latin1);
  if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction))
    return !slot->isStaticAlloca();
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (call == nullptr) return false;
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
  return assembly != nullptr ? RE2::PartialMatch(assembly->getAsmString().str(), calls_or_allocates)
                             : call->isIndirectCall();
}

}  // namespace

Functions NamedBy(const llvm::User& user) {
  Functions named;
  llvm::SmallSetVector<const llvm::User*, 8> pending;
  pending.insert(&user);
  for (size_t i = 0; i < pending.size(); ++i) {
    for (const llvm::Value* operand : pending[i]->operands()) {
      if (const auto* function = llvm::dyn_cast<llvm::Function>(operand)) {
        named.insert(function);
      } else if (llvm::isa<llvm::Constant>(operand) && !llvm::isa<llvm::ConstantData>(operand)) {
        pending.insert(llvm::cast<llvm::Constant>(operand));
      }
    }
  }
  return named;
}

const Functions& CallGraph::Callees(const llvm::Function& function) {
  const auto [entry, is_new] = callees_.try_emplace(&function);
  if (is_new) {
    for (const llvm::Instruction& instruction : llvm::instructions(function))
      entry->second.insert_range(NamedBy(instruction));
  }
  return entry->second;
}

Functions CallGraph::Reach(const llvm::Function& start) {
  Functions reached;
  reached.insert(&start);
  for (size_t i = 0; i < reached.size(); ++i) reached.insert_range(Callees(*reached[i]));
  return reached;
}

bool CallGraph::HasUnboundedStack(const llvm::Function& kernel) {
  const auto [entry, is_new] = unbounded_.try_emplace(&kernel, true);
  if (is_new) {
    entry->second = llvm::any_of(llvm::instructions(kernel), MayGrowStack) ||
                    llvm::any_of(Callees(kernel), [&](const llvm::Function* callee) {
                      return HasUnboundedStack(*callee);
                    });
  }
  return entry->second;
}

std::string SymbolName(const llvm::Function& function) {
  llvm::SmallString<64> name;
  llvm::Mangler().getNameWithPrefix(name, &function, /*CannotUsePrivateLabel=*/false);
  return name.str().str();
}

}  // namespace kiln
