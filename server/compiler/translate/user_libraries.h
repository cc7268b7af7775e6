#ifndef KILN_SERVER_COMPILER_TRANSLATE_USER_LIBRARIES_H_
#define KILN_SERVER_COMPILER_TRANSLATE_USER_LIBRARIES_H_

#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Links what `module` needs from the request's libraries, then from the target's. With
// `mixed_vendors`, the request's libraries for the other vendor are skipped.
LogicalResult LinkUserLibraries(Session& session, llvm::Module& module, Backend& backend,
                                bool mixed_vendors, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_USER_LIBRARIES_H_
