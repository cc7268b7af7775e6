#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_AMD_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_AMD_H_

#include <memory>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

extern const VendorTraits kAmd;

// Every chip that LLVM can make code objects for.
const std::vector<std::string>& AmdChips();

// Returns whether `target` is a generic target, such as gfx9-generic, whose code runs on `chip`.
bool AmdCodeRunsOn(llvm::StringRef target, llvm::StringRef chip);

// `chip` may be a target ID, such as "gfx90a:xnack-". For an unknown chip, returns null without
// emitting an error.
mlir::Attribute AmdTargetForChip(Session& session, llvm::StringRef chip);

std::unique_ptr<Backend> MakeAmdBackend(Session& session, mlir::Attribute target,
                                        mlir::Location location);

v1::Vendor DescribeAmd(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_AMD_H_
