#include "server/compiler/translate/data_layout.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

// Every type that the module puts in memory or computes addresses with.
llvm::SetVector<llvm::Type*> TypesInMemory(const llvm::Module& module) {
  llvm::SetVector<llvm::Type*> types;
  for (const llvm::GlobalVariable& variable : module.globals())
    types.insert(variable.getValueType());
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction))
        types.insert(slot->getAllocatedType());
      if (const auto* offset = llvm::dyn_cast<llvm::GEPOperator>(&instruction))
        types.insert(offset->getSourceElementType());
      if (llvm::isa<llvm::LoadInst, llvm::StoreInst>(instruction))
        types.insert(llvm::getLoadStoreType(&instruction));
    }
  }
  for (size_t i = 0; i < types.size(); ++i) types.insert_range(types[i]->subtypes());
  return types;
}

bool IsLaidOutAlike(llvm::Type* type, const llvm::DataLayout& a, const llvm::DataLayout& b) {
  if (!type->isSized()) return true;
  auto* record = llvm::dyn_cast<llvm::StructType>(type);
  return a.getTypeAllocSize(type) == b.getTypeAllocSize(type) &&
         (record == nullptr || a.getStructLayout(record)->getMemberOffsets() ==
                                   b.getStructLayout(record)->getMemberOffsets());
}

}  // namespace

LogicalResult CheckDataLayout(const llvm::Module& module, const llvm::DataLayout& target,
                              mlir::Location location, const llvm::Twine& subject) {
  const llvm::DataLayout& own = module.getDataLayout();
  if (own.isDefault() || own == target) return success();
  const auto error = [&] {
    return mlir::emitError(location)
           << "the data layout of " << subject << " differs from the target's, \""
           << target.getStringRepresentation() << "\", in ";
  };
  if (own.isBigEndian()) return error() << "the order of bytes";
  for (llvm::Type* type : TypesInMemory(module)) {
    if (!IsLaidOutAlike(type, own, target))
      return error() << "the size or padding of " << Printed(*type);
  }
  return success();
}

}  // namespace kiln
