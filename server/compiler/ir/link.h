// Linking bitcode.
#ifndef KILN_SERVER_COMPILER_IR_LINK_H_
#define KILN_SERVER_COMPILER_IR_LINK_H_

#include <memory>
#include <string>

#include "llvm/IR/Module.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Links the parts of `library` that `module` needs, and gives them internal linkage. The named
// metadata listed in `dropped` is not copied.
LogicalResult LinkLibrary(llvm::Module& module, std::unique_ptr<llvm::Module> library,
                          llvm::ArrayRef<const char*> dropped);

// Whether `module` declares, and does not define, a name that starts with `prefix`.
bool Declares(const llvm::Module& module, llvm::StringRef prefix);

// Links what `module` needs from one of the server's libraries.
LogicalResult LinkVendorLibrary(Session& session, llvm::Module& module, const std::string& name,
                                llvm::ArrayRef<const char*> dropped = {});

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_LINK_H_
