#ifndef KILN_SERVER_COMPILER_RUNTIME_CRASH_GUARD_H_
#define KILN_SERVER_COMPILER_RUNTIME_CRASH_GUARD_H_

#include <optional>
#include <string>

#include "llvm/ADT/STLFunctionalExtras.h"

namespace kiln {

struct Crash {
  enum class Kind { kFatalError, kOutOfMemory, kSignal } kind;
  // LLVM's message, or the signal's name.
  std::string what;
};

// Runs `body`, and returns even if LLVM reports a fatal error or a signal is raised in it. In that
// case no destructors run, so whatever `body` was changing must be abandoned.
std::optional<Crash> RunGuarded(llvm::function_ref<void()> body);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_CRASH_GUARD_H_
