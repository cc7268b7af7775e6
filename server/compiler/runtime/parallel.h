#ifndef KILN_SERVER_COMPILER_RUNTIME_PARALLEL_H_
#define KILN_SERVER_COMPILER_RUNTIME_PARALLEL_H_

#include <cstddef>

#include "server/compiler/runtime/session.h"

namespace kiln {

// Calls `work` with each number below `count`, each on a thread of its own, and waits. The
// work must not use the session. Fails, and taints the session, if any of it crashed.
LogicalResult RunSideBySide(Session& session, size_t count, llvm::function_ref<void(size_t)> work);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_PARALLEL_H_
