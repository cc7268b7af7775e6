#ifndef KILN_SERVER_COMPILER_RUNTIME_STEP_H_
#define KILN_SERVER_COMPILER_RUNTIME_STEP_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kiln {

// The steps of the pipeline, in order. The hooks that follow a step count as a step of their own.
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

// Returns the name used in `Diagnostic.stage` and `Timing.stage`. It accepts out-of-range values,
// because a crashed worker's last step is read from memory that the worker may have corrupted.
constexpr std::string_view StepName(Step step) {
  const auto index = static_cast<size_t>(step);
  return index < kStepNames.size() ? kStepNames[index] : "unknown";
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_STEP_H_
