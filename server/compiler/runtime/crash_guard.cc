#include "server/compiler/runtime/crash_guard.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ErrorHandling.h"

namespace kiln {
namespace {

thread_local std::optional<Crash> reported;

template <Crash::Kind kKind>
void Unwind(void*, const char* reason, bool) {
  reported = Crash{kKind, reason};
  llvm::CrashRecoveryContext* context = llvm::CrashRecoveryContext::GetCurrent();
  if (context == nullptr) std::abort();
  context->HandleExit(1);
}

bool InstallHandlers() {
  llvm::CrashRecoveryContext::Enable();
  llvm::install_fatal_error_handler(Unwind<Crash::Kind::kFatalError>);
  llvm::install_bad_alloc_error_handler(Unwind<Crash::Kind::kOutOfMemory>);
  return true;
}

}  // namespace

std::optional<Crash> RunGuarded(llvm::function_ref<void()> body) {
  [[maybe_unused]] static const bool installed = InstallHandlers();
  reported.reset();
  llvm::CrashRecoveryContext context;
  if (context.RunSafely(body)) return std::nullopt;
  if (reported) return std::exchange(reported, std::nullopt);
  // As in a shell, the exit code is 128 plus the signal's number.
  const char* signal = context.RetCode > 128 ? sigabbrev_np(context.RetCode - 128) : nullptr;
  if (signal == nullptr) return Crash{Crash::Kind::kFatalError, "LLVM gave up"};
  return Crash{Crash::Kind::kSignal, std::string("SIG") + signal};
}

}  // namespace kiln
