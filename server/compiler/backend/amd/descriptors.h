#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_

#include "server/compiler/backend/backend.h"

namespace kiln {

// For an object from assembly that the user or a hook wrote, whose metadata can say anything. The
// hardware goes by each kernel's descriptor, so this raises the reports to what those allot, and
// refuses a descriptor that has no report, since no budget would see it.
LogicalResult CheckStatedFigures(Object& object, llvm::StringRef chip, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_DESCRIPTORS_H_
