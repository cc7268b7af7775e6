#include <vector>

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "server/compiler/ir/call_graph.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/policy/rules.h"

namespace kiln {
namespace {

using Patterns = google::protobuf::RepeatedPtrField<std::string>;

bool HoldsDouble(const llvm::Type* type) {
  return type->isDoubleTy() ||
         (!type->isFunctionTy() && llvm::any_of(type->subtypes(), HoldsDouble));
}

class PatternList {
 public:
  explicit PatternList(const Patterns& sources) {
    for (const std::string& source : sources) patterns_.push_back(CompilePattern(source));
  }

  bool empty() const { return patterns_.empty(); }

  // The first pattern that matches, or null.
  const RE2* Find(llvm::StringRef name) const {
    const auto found = llvm::find_if(patterns_, [&](const auto& pattern) {
      return RE2::PartialMatch({name.data(), name.size()}, *pattern);
    });
    return found == patterns_.end() ? nullptr : found->get();
  }

 private:
  std::vector<std::shared_ptr<const RE2>> patterns_;
};

class IrChecker {
 public:
  IrChecker(const Rule& rule, Locator& locator)
      : rule_(rule),
        hook_(*rule.hook),
        locator_(locator),
        deny_{PatternList(hook_.deny_call()), PatternList(hook_.deny_intrinsic())},
        allow_{PatternList(hook_.allow_call()), PatternList(hook_.allow_intrinsic())} {}

  void Check(const llvm::Module& module) {
    const KernelFilter filter(rule_);
    // Maps each function that the rule covers to a kernel that reaches it.
    llvm::MapVector<const llvm::Function*, llvm::StringRef> covered;
    for (const llvm::Function& kernel : module.getFunctionDefs()) {
      if (!IsKernel(kernel) || !filter.Covers(kernel.getName())) continue;
      covered[&kernel] = kernel.getName();
      uint64_t count = 0;
      for (const llvm::Function* function : calls_.Reach(kernel)) {
        covered.try_emplace(function, kernel.getName());
        count += function->getInstructionCount();
      }
      if (hook_.has_max_instructions() && count > hook_.max_instructions()) {
        EmitViolation(rule_, "max_instructions", locator_.OfSymbol(kernel.getName()),
                      Subject(kernel.getName(), kernel.getName()),
                      "has " + llvm::Twine(count) + " instructions, over the limit of " +
                          llvm::Twine(hook_.max_instructions()));
      }
    }
    if (filter.CoversAll()) {
      for (const llvm::Function& function : module.getFunctionDefs())
        covered.try_emplace(&function);
    }
    if (hook_.deny_inline_asm() && !module.getModuleInlineAsm().empty()) {
      EmitViolation(rule_, "deny_inline_asm", locator_.OfSymbol(""), "the module",
                    "has module-level assembly");
    }
    for (const auto& [function, kernel] : covered) CheckFunction(*function, kernel);
  }

 private:
  void CheckFunction(const llvm::Function& function, llvm::StringRef kernel) {
    // Report each finding only once for each function, at the first instruction that has it.
    llvm::StringSet<> reported;
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      CheckInstruction(instruction, [&](const char* name, const llvm::Twine& finding) {
        if (!reported.insert((name + finding).str()).second) return;
        EmitViolation(rule_, name, locator_.Of(instruction), Subject(function.getName(), kernel),
                      finding);
      });
    }
  }

  using Violate = llvm::function_ref<void(const char*, const llvm::Twine&)>;

  void CheckInstruction(const llvm::Instruction& instruction, Violate violate) {
    if (hook_.deny_f64() && (HoldsDouble(instruction.getType()) ||
                             llvm::any_of(instruction.operands(), [](const llvm::Value* operand) {
                               return HoldsDouble(operand->getType());
                             }))) {
      violate("deny_f64", "uses f64");
    }
    const auto* alloca = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
    if (hook_.deny_dynamic_stack() && alloca != nullptr && !alloca->isStaticAlloca()) {
      violate("deny_dynamic_stack", "allocates on the stack at run time");
    }
    if (const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction)) {
      if (hook_.deny_inline_asm() && call->isInlineAsm()) {
        violate("deny_inline_asm", "has inline assembly");
      }
      if (hook_.deny_indirect_calls() && !call->isInlineAsm() &&
          !llvm::isa<llvm::Function>(call->getCalledOperand()->stripPointerCastsAndAliases())) {
        violate("deny_indirect_calls", "calls through a pointer");
      }
    }
    for (const llvm::Function* callee : NamedBy(instruction)) {
      CheckCallee(callee->getName(), callee->isIntrinsic(), violate);
      if (hook_.deny_recursion() && !callee->isDeclaration() && !IsKernel(*callee) &&
          calls_.Reach(*callee).contains(instruction.getFunction())) {
        violate("deny_recursion", "is recursive, through '" + callee->getName() + "'");
      }
    }
  }

  void CheckCallee(llvm::StringRef name, bool intrinsic, Violate violate) {
    const auto deny = [&](const char* rule, const PatternList& patterns) {
      if (const RE2* pattern = patterns.Find(name)) {
        violate(rule, "calls '" + name + "', which matches \"" + pattern->pattern() + "\"");
      }
    };
    deny("deny_call", deny_.calls);
    if (intrinsic) deny("deny_intrinsic", deny_.intrinsics);
    const PatternList& allowed = intrinsic ? allow_.intrinsics : allow_.calls;
    if (!allowed.empty() && allowed.Find(name) == nullptr) {
      violate(intrinsic ? "allow_intrinsic" : "allow_call",
              "calls '" + name + "', which matches no allowed pattern");
    }
  }

  struct Lists {
    PatternList calls;
    PatternList intrinsics;
  };

  const Rule& rule_;
  const v1::Hook& hook_;
  Locator& locator_;
  const Lists deny_;
  const Lists allow_;
  CallGraph calls_;
};

}  // namespace

void CheckIrRules(const Rule& rule, const llvm::Module& module, Locator& locator) {
  IrChecker(rule, locator).Check(module);
}

}  // namespace kiln
