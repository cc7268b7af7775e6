#include "server/compiler/runtime/parallel.h"

#include <atomic>
#include <vector>

#include "llvm/Support/thread.h"
#include "server/compiler/runtime/crash_guard.h"

namespace kiln {

LogicalResult RunSideBySide(Session& session, size_t count, llvm::function_ref<void(size_t)> work) {
  std::atomic<bool> crashed = false;
  const auto run = [&](size_t number) {
    const Enclosure silence;
    if (RunGuarded([&] { work(number); })) crashed = true;
  };
  std::vector<llvm::thread> threads;
  threads.reserve(count);
  for (size_t number = 1; number < count; ++number) {
    threads.emplace_back(std::optional<unsigned>(kCompilerStackBytes), run, number);
  }
  run(0);
  for (llvm::thread& thread : threads) thread.join();
  if (crashed) session.result().set_tainted(true);
  return failure(crashed);
}

}  // namespace kiln
