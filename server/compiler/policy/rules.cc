#include "server/compiler/policy/rules.h"

namespace kiln {

void EmitViolation(const Rule& rule, llvm::StringRef name, mlir::Location location,
                   const std::string& subject, const llvm::Twine& finding) {
  mlir::InFlightDiagnostic diagnostic = Emit(rule.hook->severity(), location);
  if (!rule.hook->message().empty()) diagnostic << rule.hook->message() << ": ";
  diagnostic << subject << " " << finding.str() << " [" << (rule.enforced ? "operator's " : "")
             << name << " at " << v1::Stage_Name(rule.hook->stage()) << "]";
}

std::string Subject(llvm::StringRef function, llvm::StringRef kernel) {
  if (function == kernel) return ("kernel '" + kernel + "'").str();
  const std::string subject = ("function '" + function + "'").str();
  return kernel.empty() ? subject : subject + " (reached from kernel '" + kernel.str() + "')";
}

KernelFilter::KernelFilter(const Rule& rule) {
  if (!rule.hook->kernel().empty()) pattern_ = CompilePattern(rule.hook->kernel());
}

bool KernelFilter::Covers(llvm::StringRef kernel) const {
  return pattern_ == nullptr || RE2::PartialMatch({kernel.data(), kernel.size()}, *pattern_);
}

void CheckBudgets(const Rule& rule, llvm::ArrayRef<v1::KernelReport> kernels,
                  llvm::function_ref<mlir::Location(llvm::StringRef)> place_of) {
  const v1::Hook& hook = *rule.hook;
  const KernelFilter filter(rule);
  for (const v1::KernelReport& kernel : kernels) {
    if (!filter.Covers(kernel.name())) continue;
    const auto violate = [&](const char* name, const llvm::Twine& found, uint64_t limit) {
      EmitViolation(rule, name, place_of(kernel.name()), Subject(kernel.name(), kernel.name()),
                    found + ", over the limit of " + llvm::Twine(limit));
    };
    const auto check = [&](const char* name, bool is_set, uint64_t limit, uint64_t value,
                           const char* unit) {
      if (!is_set) return;
      if (value > limit) {
        violate(name, "uses " + llvm::Twine(value) + " " + unit, limit);
      } else if (llvm::is_contained(kernel.unknown_figures(),
                                    llvm::StringRef(name).drop_front(4))) {
        violate(name,
                llvm::Twine("has ") + unit +
                    " that the assembler does not count, which counts as any number",
                limit);
      }
    };
    check("max_registers", hook.has_max_registers(), hook.max_registers(), kernel.registers(),
          "registers");
    check("max_spill_bytes", hook.has_max_spill_bytes(), hook.max_spill_bytes(),
          kernel.spill_bytes(), "bytes of spills");
    if (hook.has_max_stack_bytes() && kernel.unbounded_stack()) {
      violate("max_stack_bytes", "has a stack with no bound", hook.max_stack_bytes());
    } else {
      check("max_stack_bytes", hook.has_max_stack_bytes(), hook.max_stack_bytes(),
            kernel.stack_bytes(), "bytes of stack");
    }
    check("max_shared_bytes", hook.has_max_shared_bytes(), hook.max_shared_bytes(),
          kernel.shared_bytes(), "bytes of shared memory");
    check("max_code_bytes", hook.has_max_code_bytes(), hook.max_code_bytes(), kernel.code_bytes(),
          "bytes of code");
  }
}

}  // namespace kiln
