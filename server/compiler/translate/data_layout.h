#ifndef KILN_SERVER_COMPILER_TRANSLATE_DATA_LAYOUT_H_
#define KILN_SERVER_COMPILER_TRANSLATE_DATA_LAYOUT_H_

#include "llvm/IR/Module.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// IR has its data layout built in, as sizes and offsets. This rejects a module that uses a type
// which `target` would lay out differently. `subject` names the module in the error.
LogicalResult CheckDataLayout(const llvm::Module& module, const llvm::DataLayout& target,
                              mlir::Location location, const llvm::Twine& subject);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_TRANSLATE_DATA_LAYOUT_H_
