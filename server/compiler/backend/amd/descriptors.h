#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_

#include "server/compiler/backend/backend.h"

namespace kiln {

// Checks an object whose assembly was written by the user or a hook, so that its metadata cannot be
// trusted. The hardware uses each kernel's descriptor instead, so this raises the figures in the
// reports to what the descriptors allocate. It rejects a descriptor without a report, because that
// kernel would escape all budgets.
LogicalResult CheckStatedFigures(Object& object, llvm::StringRef chip, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_
