#include "server/compiler/locate/probe.h"

#include <map>
#include <vector>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "server/compiler/ir/llvm_passes.h"
#include "server/compiler/runtime/crash_guard.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

// Returns whether a probe keeps the operand as it is. Any other operand is loaded from memory.
bool IsFixed(const llvm::Value* operand) {
  return llvm::isa<llvm::ConstantData, llvm::InlineAsm, llvm::MetadataAsValue>(operand);
}

bool CanProbe(const llvm::Instruction& instruction) {
  if (instruction.isTerminator() ||
      llvm::isa<llvm::PHINode, llvm::LifetimeIntrinsic>(instruction) ||
      instruction.getType()->isTokenTy()) {
    return false;
  }
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  return call == nullptr || (!call->hasOperandBundles() &&
                             (call->isInlineAsm() || llvm::isa<llvm::IntrinsicInst>(call)));
}

// Returns one instruction of each kind. Instructions are of the same kind if they differ only in
// the values of their operands.
std::vector<const llvm::Instruction*> DistinctInstructions(const llvm::Module& module) {
  std::vector<const llvm::Instruction*> suspects;
  std::map<std::vector<const void*>, std::vector<const llvm::Instruction*>> kinds;
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      if (!CanProbe(instruction)) continue;
      std::vector<const void*> key = {instruction.getOpcodeName(), instruction.getType()};
      if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
        key.push_back(call->getCalledOperand());
      }
      auto& alike = kinds[key];
      if (llvm::none_of(alike, [&](auto* other) { return instruction.isSameOperationAs(other); })) {
        alike.push_back(&instruction);
        suspects.push_back(&instruction);
      }
    }
  }
  return suspects;
}

// Adds a probe: a kernel that loads the operands, runs a copy of the instruction and stores its
// result.
void AddProbe(llvm::Module& module, const llvm::Instruction& original,
              llvm::CallingConv::ID convention) {
  llvm::IRBuilder<> builder(module.getContext());
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy(1)}, false),
      llvm::Function::ExternalLinkage, "probe", module);
  function->setCallingConv(convention);
  builder.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  llvm::Instruction* copy = original.clone();
  copy->dropUnknownNonDebugMetadata();
  copy->setDebugLoc({});
  for (llvm::Use& operand : copy->operands()) {
    auto* callee = llvm::dyn_cast<llvm::Function>(operand);
    if (callee != nullptr && callee->isIntrinsic()) {
      operand =
          module.getOrInsertFunction(callee->getName(), callee->getFunctionType()).getCallee();
    } else if (!IsFixed(operand)) {
      operand = builder.CreateLoad(operand->getType(), function->getArg(0), /*isVolatile=*/true);
    }
  }
  builder.Insert(copy);
  if (!copy->getType()->isVoidTy()) builder.CreateStore(copy, function->getArg(0), true);
  builder.CreateRetVoid();
}

bool FailsAlone(Session& session, const llvm::Instruction& instruction, const ProbeTarget& target) {
  const llvm::Module& source = *instruction.getModule();
  llvm::Module& module =
      *session.workspace.Keep(std::make_unique<llvm::Module>("", source.getContext()));
  module.setDataLayout(source.getDataLayout());
  module.setTargetTriple(source.getTargetTriple());
  bool quiet = true;
  NoteDiagnostics(module.getContext(), quiet);
  const Enclosure silence;
  const bool crashed = RunGuarded([&] {
                         AddProbe(module, instruction, target.kernel_convention);
                         session.workspace.NewGenerator(target.machine).Run(module);
                       }).has_value();
  module.getContext().setDiagnosticHandlerCallBack(nullptr);
  if (crashed) session.result().set_tainted(true);
  return crashed || !quiet;
}

}  // namespace

const llvm::Instruction* FindUnsupported(Session& session, llvm::Module& module,
                                         const ProbeTarget& target) {
  for (const llvm::Instruction* suspect : DistinctInstructions(module)) {
    if (FailsAlone(session, *suspect, target)) return suspect;
  }
  return nullptr;
}

std::string DescribeInstruction(const llvm::Instruction& instruction, Locator& locator) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  if (call != nullptr && call->isInlineAsm()) return "this inline assembly";
  std::string name = instruction.getOpcodeName();
  if (call != nullptr) {
    name = call->getCalledOperand()->getName();
  } else if (!instruction.getType()->isVoidTy() || instruction.getNumOperands() > 0) {
    const bool has_result =
        !instruction.getType()->isVoidTy() && !llvm::isa<llvm::CmpInst>(instruction);
    name += " of " + Printed(*(has_result ? &instruction : instruction.getOperand(0))->getType());
  }
  if (const auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
    name += ", aligned to " + std::to_string(atomic->getAlign().value());
  }
  if (const auto scope = llvm::getAtomicSyncScopeID(&instruction);
      scope && *scope != llvm::SyncScope::System) {
    name += ", in scope \"" + instruction.getContext().getSyncScopeName(*scope)->str() + "\"";
  }
  const std::string written = locator.DescribeOperation(locator.Of(instruction));
  return written.empty() ? name : written + " (" + name + ")";
}

}  // namespace kiln
