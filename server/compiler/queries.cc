#include "server/compiler/queries.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "server/compiler/ir/kernels.h"

namespace kiln {
namespace {

// No assembler takes a kernel of this name.
constexpr char kWitness[] = "kiln witness";

// Each piece gets them all. A module with more is optimized whole.
constexpr size_t kMaxQueries = 8;

bool IsQueryCall(const llvm::Use& use) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(use.getUser());
  return call != nullptr && call->isCallee(&use) && call->getCalledFunction() != nullptr &&
         IsKernel(*call->getFunction()) && !call->use_empty() &&
         llvm::all_of(call->args(), [](const llvm::Value* argument) {
           return llvm::isa<llvm::ConstantInt>(argument) && argument->getType()->isIntegerTy(32);
         });
}

bool IsQuery(const llvm::Function& function) {
  return function.hasLocalLinkage() && function.doesNotAccessMemory() && !function.use_empty() &&
         llvm::all_of(function.uses(), IsQueryCall) &&
         llvm::all_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
           const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
           return call == nullptr || call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic;
         });
}

}  // namespace

Queries::Queries(llvm::Module& module) {
  for (llvm::Function& function : module.getFunctionDefs()) {
    if (functions_.size() == kMaxQueries || !IsQuery(function)) continue;
    functions_.push_back(&function);
    for (llvm::User* call : function.users()) {
      std::vector<uint64_t> arguments;
      for (const llvm::Value* argument : llvm::cast<llvm::CallInst>(call)->args())
        arguments.push_back(llvm::cast<llvm::ConstantInt>(argument)->getZExtValue());
      calls_[&function].insert(std::move(arguments));
    }
  }
  const auto is_load_in_query = [&](llvm::User* user) {
    auto* load = llvm::dyn_cast<llvm::LoadInst>(user);
    return load != nullptr && calls_.contains(load->getFunction());
  };
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (!functions_.empty() && variable.isConstant() && variable.isDiscardableIfUnused() &&
        !variable.hasComdat() && variable.hasInitializer() &&
        llvm::isa<llvm::ConstantInt>(variable.getInitializer()) &&
        llvm::all_of(variable.users(), is_load_in_query))
      constants_.push_back(&variable);
  }
}

bool Queries::Contains(const llvm::GlobalValue& value) const {
  return llvm::is_contained(functions_, &value) || llvm::is_contained(constants_, &value);
}

void Queries::MoveTo(llvm::Module& module) const {
  for (llvm::GlobalVariable* constant : constants_) {
    constant->removeFromParent();
    module.insertGlobalVariable(constant);
  }
  for (llvm::Function* function : functions_) MoveFunction(*function, module);
}

void Queries::AddWitness(llvm::Module& piece) const {
  if (functions_.empty()) return;
  llvm::IRBuilder<> builder(piece.getContext());
  auto* type =
      llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, /*isVarArg=*/false);
  auto* witness = llvm::Function::Create(type, llvm::Function::ExternalLinkage, kWitness, piece);
  builder.SetInsertPoint(llvm::BasicBlock::Create(piece.getContext(), "", witness));
  for (llvm::Function* query : functions_) {
    for (const std::vector<uint64_t>& numbers : calls_.at(query)) {
      std::vector<llvm::Value*> arguments;
      arguments.reserve(numbers.size());
      for (const uint64_t number : numbers) arguments.push_back(builder.getInt32(number));
      llvm::CallInst* call = builder.CreateCall(query, arguments);
      call->setCallingConv(query->getCallingConv());
      builder.CreateStore(call, witness->getArg(0), /*isVolatile=*/true);
    }
  }
  builder.CreateRetVoid();
}

void RemoveWitness(llvm::Module& piece) {
  if (llvm::Function* witness = piece.getFunction(kWitness)) witness->eraseFromParent();
}

}  // namespace kiln
