#ifndef KILN_SERVER_COMPILER_PASSES_LINK_H_
#define KILN_SERVER_COMPILER_PASSES_LINK_H_

#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Whether `module` declares, and does not define, a name that starts with `prefix`.
bool Declares(const llvm::Module& module, llvm::StringRef prefix);

// Links what `module` needs from the request's libraries, then from the target's. If
// `mixed_vendors`, the request's libraries for the other vendor are passed over.
LogicalResult LinkUserLibraries(Session& session, llvm::Module& module, const Backend& backend,
                                bool mixed_vendors, Locator& locator);

// Links what `module` needs from one of the server's libraries.
LogicalResult LinkVendorLibrary(Session& session, llvm::Module& module, const std::string& name);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PASSES_LINK_H_
