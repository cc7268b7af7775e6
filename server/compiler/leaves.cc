#include "server/compiler/leaves.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "server/compiler/ir/kernels.h"

namespace kiln {
namespace {

// No assembler takes a kernel of this name.
constexpr char kWitness[] = "kiln witness";
// Each piece gets all the leaves. A module with more is optimized whole.
constexpr size_t kMaxLeaves = 8;
// Enough to ask whether denormals are flushed, and to branch to one of two instructions.
constexpr unsigned kMaxWrapperInstructions = 10;

bool IsCallFromKernel(const llvm::Use& use) {
  const auto* call = llvm::dyn_cast<llvm::CallInst>(use.getUser());
  return call != nullptr && call->isCallee(&use) && call->getCalledFunction() != nullptr &&
         IsKernel(*call->getFunction()) && !call->use_empty();
}

// Whether a leaf can name this without tying its callers to other code or to writable data.
bool IsSelfContained(const llvm::Value* operand) {
  if (const auto* function = llvm::dyn_cast<llvm::Function>(operand))
    return function->isDeclaration();
  if (const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(operand))
    return variable->isConstant();
  return !llvm::isa<llvm::Constant, llvm::InlineAsm>(operand) ||
         llvm::isa<llvm::ConstantData>(operand);
}

bool CouldBeLeaf(const llvm::Function& function) {
  return function.hasLocalLinkage() && !function.use_empty() &&
         llvm::all_of(function.uses(), IsCallFromKernel) &&
         llvm::all_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
           return llvm::all_of(instruction.operand_values(), IsSelfContained);
         });
}

// The arguments of each call to `function`, or nothing unless all are constant 32-bit integers.
std::set<std::vector<uint64_t>> ConstantCalls(const llvm::Function& function) {
  std::set<std::vector<uint64_t>> calls;
  for (const llvm::User* call : function.users()) {
    std::vector<uint64_t> numbers;
    for (const llvm::Value* argument : llvm::cast<llvm::CallInst>(call)->args()) {
      if (!llvm::isa<llvm::ConstantInt>(argument) || !argument->getType()->isIntegerTy(32))
        return {};
      numbers.push_back(llvm::cast<llvm::ConstantInt>(argument)->getZExtValue());
    }
    calls.insert(std::move(numbers));
  }
  return calls;
}

bool IsWrapper(const llvm::Function& function) {
  return function.hasFnAttribute(llvm::Attribute::AlwaysInline) &&
         function.getInstructionCount() <= kMaxWrapperInstructions &&
         llvm::all_of(function.args(), [](const llvm::Argument& argument) {
           return argument.getType()->isFloatingPointTy();
         });
}

}  // namespace

Leaves::Leaves(llvm::Module& module) {
  for (llvm::Function& function : module.getFunctionDefs()) {
    if (functions_.size() == kMaxLeaves || !CouldBeLeaf(function)) continue;
    std::set<std::vector<uint64_t>> calls = ConstantCalls(function);
    if (calls.empty() && !IsWrapper(function)) continue;
    functions_.push_back(&function);
    if (!calls.empty()) calls_[&function] = std::move(calls);
  }
  for (llvm::GlobalVariable& variable : module.globals()) {
    if (variable.isConstant() && variable.isDiscardableIfUnused() && !variable.hasComdat() &&
        variable.hasInitializer() && llvm::isa<llvm::ConstantData>(variable.getInitializer()) &&
        IsUsedOnlyByLeaves(variable))
      constants_.push_back(&variable);
  }
}

bool Leaves::IsUsedOnlyByLeaves(const llvm::GlobalValue& value) const {
  return !functions_.empty() && llvm::all_of(value.users(), [&](const llvm::User* user) {
    const auto* instruction = llvm::dyn_cast<llvm::Instruction>(user);
    return instruction != nullptr && llvm::is_contained(functions_, instruction->getFunction());
  });
}

bool Leaves::Contains(const llvm::GlobalValue& value) const {
  if (llvm::isa<llvm::Function>(value) && value.isDeclaration()) return IsUsedOnlyByLeaves(value);
  return llvm::is_contained(functions_, &value) || llvm::is_contained(constants_, &value);
}

void Leaves::MoveTo(llvm::Module& piece) const {
  for (llvm::GlobalVariable* constant : constants_) {
    constant->removeFromParent();
    piece.insertGlobalVariable(constant);
  }
  for (llvm::Function* function : functions_) MoveFunction(*function, piece);
  if (!calls_.empty()) AddWitness(piece);
}

void Leaves::AddWitness(llvm::Module& piece) const {
  llvm::IRBuilder<> builder(piece.getContext());
  auto* type =
      llvm::FunctionType::get(builder.getVoidTy(), {builder.getPtrTy()}, /*isVarArg=*/false);
  auto* witness = llvm::Function::Create(type, llvm::Function::ExternalLinkage, kWitness, piece);
  builder.SetInsertPoint(llvm::BasicBlock::Create(piece.getContext(), "", witness));
  for (llvm::Function* leaf : functions_) {
    if (!calls_.contains(leaf)) continue;
    for (const std::vector<uint64_t>& numbers : calls_.at(leaf)) {
      std::vector<llvm::Value*> arguments;
      arguments.reserve(numbers.size());
      for (const uint64_t number : numbers) arguments.push_back(builder.getInt32(number));
      llvm::CallInst* call = builder.CreateCall(leaf, arguments);
      call->setCallingConv(leaf->getCallingConv());
      builder.CreateStore(call, witness->getArg(0), /*isVolatile=*/true);
    }
  }
  builder.CreateRetVoid();
}

void RemoveWitness(llvm::Module& piece) {
  if (llvm::Function* witness = piece.getFunction(kWitness)) witness->eraseFromParent();
}

}  // namespace kiln
