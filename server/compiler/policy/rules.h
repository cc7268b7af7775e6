// The checks that a policy can ask for. Each reports all its violations.
#ifndef KILN_SERVER_COMPILER_POLICY_RULES_H_
#define KILN_SERVER_COMPILER_POLICY_RULES_H_

#include <memory>
#include <string_view>

#include "common/pattern.h"
#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/policy/schedule.h"
#include "server/compiler/policy/stage_text.h"

namespace kiln {

// Reports that `subject` violates the rule called `name`. `finding` describes what was found, such
// as a value and its limit.
void EmitViolation(const Rule& rule, llvm::StringRef name, mlir::Location location,
                   const std::string& subject, const llvm::Twine& finding);

// Returns "kernel 'k'", or "function 'f' (reached from kernel 'k')". `kernel` may be empty.
std::string Subject(llvm::StringRef function, llvm::StringRef kernel);

class KernelFilter {
 public:
  explicit KernelFilter(const Rule& rule);

  bool CoversAll() const { return pattern_ == nullptr; }
  bool Covers(llvm::StringRef kernel) const;

 private:
  std::shared_ptr<const RE2> pattern_;
};

void CheckIrRules(const Rule& rule, const llvm::Module& module, Locator& locator);

inline bool HasTextRules(const Rule& rule) {
  return !rule.hook->deny_text().empty() || !rule.hook->require_text().empty();
}

void CheckTextRules(const Rule& rule, StageText& text, Locator& locator);

// `place_of` returns the location of a kernel's definition, and is called only for a violation.
void CheckBudgets(const Rule& rule, llvm::ArrayRef<v1::KernelReport> kernels,
                  llvm::function_ref<mlir::Location(llvm::StringRef)> place_of);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_RULES_H_
