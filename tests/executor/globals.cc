#include "tests/executor/globals.h"

#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/instructions.h"

namespace kiln::executor {

Globals::Globals(llvm::Module& module, Memory& memory) : module_(module), memory_(memory) {
  const llvm::DataLayout& layout = module.getDataLayout();
  for (const llvm::Function& function : module)
    addresses_[&function] = memory.Allocate(0, 1, kGlobalSpace);
  auto variables =
      llvm::make_filter_range(module.globals(), [](const llvm::GlobalVariable& variable) {
        return variable.getAddressSpace() != kSharedSpace && variable.hasInitializer();
      });
  for (const llvm::GlobalVariable& variable : variables) {
    addresses_[&variable] = memory.Allocate(layout.getTypeAllocSize(variable.getValueType()),
                                            Alignment(variable), kGlobalSpace);
  }
  for (llvm::GlobalVariable& variable : variables) {
    Encode(Evaluate(variable.getInitializer()),
           memory.Access(addresses_[&variable], 0, 1, kGlobalSpace, /*write=*/true, {}), layout);
  }
}

// The alignment that the back end gives the variable. Where none is stated, NVPTX gives only that
// of the element type.
uint64_t Globals::Alignment(const llvm::GlobalVariable& variable) const {
  const llvm::DataLayout& layout = module_.getDataLayout();
  return variable.getAlign()
      .value_or(module_.getTargetTriple().isNVPTX()
                    ? layout.getPrefTypeAlign(variable.getValueType())
                    : layout.getPreferredAlign(&variable))
      .value();
}

void Globals::RenewShared(uint64_t dynamic_bytes) {
  memory_.FreeAllShared();
  std::vector<const llvm::GlobalVariable*> dynamic;
  uint64_t dynamic_alignment = 1;
  for (const llvm::GlobalVariable& variable : module_.globals()) {
    if (variable.getAddressSpace() != kSharedSpace) continue;
    if (variable.isDeclaration()) {
      dynamic.push_back(&variable);
      dynamic_alignment = std::max(dynamic_alignment, Alignment(variable));
    } else {
      addresses_[&variable] =
          memory_.Allocate(module_.getDataLayout().getTypeAllocSize(variable.getValueType()),
                           Alignment(variable), kSharedSpace);
    }
  }
  if (dynamic.empty()) return;
  const uint64_t address = memory_.Allocate(dynamic_bytes, dynamic_alignment, kSharedSpace);
  for (const llvm::GlobalVariable* variable : dynamic) addresses_[variable] = address;
}

Value Globals::Evaluate(llvm::Constant* constant) {
  if (llvm::isa<llvm::ConstantData>(constant)) {
    const bool is_undef =
        llvm::isa<llvm::UndefValue>(constant) && !llvm::isa<llvm::PoisonValue>(constant);
    return is_undef ? Junk(constant->getType(), module_.getDataLayout()) : constant;
  }
  if (auto* global = llvm::dyn_cast<llvm::GlobalValue>(constant))
    return FromInteger(global->getType(), addresses_.lookup(global));
  Values operands;
  for (llvm::Value* operand : constant->operands())
    operands.push_back(Evaluate(llvm::cast<llvm::Constant>(operand)));
  auto* expression = llvm::dyn_cast<llvm::ConstantExpr>(constant);
  if (expression == nullptr) return FromMembers(constant->getType(), operands);
  const llvm::unique_value instruction(expression->getAsInstruction());
  return Compute(llvm::cast<llvm::Instruction>(*instruction), operands, module_.getDataLayout());
}

llvm::Function* Globals::FunctionAt(uint64_t address) const {
  for (llvm::Function& function : module_) {
    if (addresses_.lookup(&function) == address) return &function;
  }
  Fail("a call through a pointer that is no function's");
}

}  // namespace kiln::executor
