#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_

#include <memory>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

extern const VendorTraits kNvidia;

// Every chip that LLVM can write PTX for. The assembler knows fewer.
const std::vector<std::string>& NvidiaChips();

// Whether a cubin for `target`, or with `as_ptx` its PTX, loads on `chip`.
bool NvidiaCodeRunsOn(llvm::StringRef target, llvm::StringRef chip, bool as_ptx);

// Gives null, and no error, for an unknown chip.
mlir::Attribute NvidiaTargetForChip(Session& session, llvm::StringRef chip);

std::unique_ptr<Backend> MakeNvidiaBackend(Session& session, mlir::Attribute target,
                                           mlir::Location location);

v1::Vendor DescribeNvidia(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_
