#ifndef KILN_SERVER_COMPILER_RUNTIME_STEP_H_
#define KILN_SERVER_COMPILER_RUNTIME_STEP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln {

// The steps of the pipeline, and after each the hooks that follow it.
enum class Step : uint8_t {
  kPolicy,
  kRead,
  kLower,
  kMlirHooks,
  kTranslate,
  kInitialHooks,
  kLink,
  kLinkedHooks,
  kOptimize,
  kOptimizedHooks,
  kCodegen,
  kIsaHooks,
  kAssemble,
  kObjectHooks,
  kPackage,
};

inline constexpr auto kStepNames = std::to_array<std::string_view>(
    {"policy", "read", "lower", "MLIR", "translate", "INITIAL", "link", "LINKED", "optimize",
     "OPTIMIZED", "codegen", "ISA", "assemble", "OBJECT", "package"});

// The name used in `Diagnostic.stage` and `Timing.stage`. Takes any value, since
// a crashed worker's last step is read from memory that it could have damaged.
constexpr std::string_view StepName(Step step) {
  const auto index = static_cast<size_t>(step);
  return index < kStepNames.size() ? kStepNames[index] : "unknown";
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_STEP_H_
