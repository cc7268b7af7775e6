#include "server/compiler/backend/nvidia/repairs.h"

#include <re2/re2.h>

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

bool IsPtxInteger(const llvm::Type* type) {
  return !type->isIntegerTy() ||
         llvm::is_contained({1U, 8U, 16U, 32U, 64U, 128U}, type->getIntegerBitWidth());
}

}  // namespace

void RoundSquareRoots(llvm::Module& module) {
  llvm::Function* root = module.getFunction("__nv_sqrtf");
  if (root == nullptr) return;
  llvm::GlobalVariable* text = nullptr;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(*root))) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    llvm::StringRef question;
    if (call != nullptr && call->getCalledOperand()->getName() == "__nvvm_reflect" &&
        llvm::getConstantStringInfo(call->getArgOperand(0), question) &&
        question == "__CUDA_PREC_SQRT") {
      text = llvm::dyn_cast<llvm::GlobalVariable>(call->getArgOperand(0)->stripPointerCasts());
      call->replaceAllUsesWith(llvm::ConstantInt::get(call->getType(), 1));
      call->eraseFromParent();
    }
  }
  // At O0 no pass removes the string that the call took, so it would end up in the object.
  if (text == nullptr) return;
  text->removeDeadConstantUsers();
  if (text->use_empty()) text->eraseFromParent();
}

void WidenOddIntegers(llvm::Module& module) {
  const llvm::DataLayout& layout = module.getDataLayout();
  for (llvm::GlobalVariable& variable : module.globals()) {
    llvm::Type* type = variable.getValueType();
    if (IsPtxInteger(type) || !variable.hasInitializer()) continue;
    llvm::Type* wider =
        llvm::IntegerType::get(module.getContext(), layout.getTypeAllocSizeInBits(type));
    llvm::Constant* value = variable.getInitializer();
    variable.replaceInitializer(
        llvm::isa<llvm::UndefValue>(value)
            ? llvm::UndefValue::get(wider)
            : llvm::ConstantFoldIntegerCast(value, wider, /*IsSigned=*/false, layout));
  }
}

bool FlushesHalvesOnPurpose(const llvm::Module& module) {
  return llvm::any_of(module, [](const llvm::Function& function) {
    return function.isIntrinsic() && function.getName().contains(".ftz") &&
           function.getName().contains("f16");
  });
}

std::string KeepHalfDenormals(std::string ptx, bool flushes_f16) {
  static const RE2 bf16(R"((?m)^(\t(?:setp|set)\S*)\.ftz(\S*\.bf16(?:x2)? ))");
  static const RE2 both(
      R"((?m)^(\t(?:abs|add|fma|max|min|mul|neg|set|setp|sub)\S*)\.ftz(\S*\.b?f16(?:x2)? ))");
  if (ptx.find(".ftz") == std::string::npos || ptx.find("f16") == std::string::npos) return ptx;
  // Inline assembly is the user's own.
  std::string result;
  for (llvm::StringRef rest = ptx; !rest.empty();) {
    const size_t start = std::min(rest.find("// begin inline asm"), rest.size());
    const size_t end = std::min(rest.find("// end inline asm", start), rest.size());
    std::string generated = rest.take_front(start).str();
    RE2::GlobalReplace(&generated, flushes_f16 ? bf16 : both, R"(\1\2)");
    result += generated + rest.slice(start, end).str();
    rest = rest.drop_front(end);
  }
  return result;
}

std::string FindPtxFault(const llvm::GlobalValue& symbol) {
  static const RE2 identifier(R"([A-Za-z][\w$]*|[_$][\w$]+)");
  static const RE2 renamed_badly(R"(\d.*|[_$])");
  const std::string name = symbol.getName().str();
  // LLVM replaces the odd characters in the name of a local symbol, but of no other.
  const bool is_valid = symbol.hasLocalLinkage() ? !RE2::FullMatch(name, renamed_badly)
                                                 : RE2::FullMatch(name, identifier);
  if (!is_valid)
    return "has a name that the NVIDIA assembler does not take; use only letters, digits and '_$', "
           "and no digit first";
  if (llvm::is_contained({"WARP_SZ", "function_name", "inlined_at"}, name))
    return "has a name that PTX reserves";
  if (symbol.isDeclaration() && !IsPtxInteger(symbol.getValueType()))
    return "is external, and PTX has no " + Printed(*symbol.getValueType());
  const auto* function = llvm::dyn_cast<llvm::Function>(&symbol);
  if (function == nullptr) return "";
  for (const llvm::Type* parameter : function->getFunctionType()->params()) {
    if (parameter->isEmptyTy())
      return "takes " + Printed(*parameter) + ", and PTX has no empty parameters";
    if (IsKernel(*function) && !IsPtxInteger(parameter))
      return "takes " + Printed(*parameter) +
             ", and a kernel's integers must have 1, 8, 16, 32, 64 or 128 bits";
  }
  return "";
}

llvm::Align PtxAlignmentFor(const llvm::CallBase& call, uint64_t bytes) {
  const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
  const llvm::StringRef text =
      assembly != nullptr ? assembly->getAsmString() : call.getCalledOperand()->getName();
  // A swizzle's pattern depends on the address and repeats every 1024 bytes, so a swizzled tile
  // must start where the pattern does. A TMA tile whose size is no multiple of that needs only 128.
  if (text.contains("wgmma") || (text.contains("bulk.tensor") && bytes % 1024 == 0))
    return llvm::Align(1024);
  // A variable of eight bytes is not the tile but the barrier that the copy signals.
  if (text.contains("bulk.tensor")) return llvm::Align(bytes == 8 ? 8 : 128);
  if (text.contains("wmma")) return llvm::Align(32);
  if (text.contains("mbarrier")) return llvm::Align(8);
  return llvm::Align(
      text.contains("cp.async") || text.contains("ldmatrix") || text.contains("stmatrix") ? 16 : 1);
}

}  // namespace kiln
