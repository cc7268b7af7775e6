// NVIDIA's chips and PTX versions. A version is ten times its number: 87 for PTX 8.7.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_TARGETS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_TARGETS_H_

#include <string>
#include <vector>

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Every chip that LLVM can write PTX for. The assembler knows fewer.
const std::vector<std::string>& NvidiaChips();

// Whether a cubin for `target`, or with `as_ptx` its PTX, loads on `chip`.
bool NvidiaCodeRunsOn(llvm::StringRef target, llvm::StringRef chip, bool as_ptx);

// Gives null, and no error, for an unknown chip.
mlir::Attribute NvidiaTargetForChip(Session& session, llvm::StringRef chip);

// See `KeepVersions`.
mlir::Attribute KeepPtxVersion(Session& session, mlir::Attribute requested, mlir::ArrayAttr own);

// Checks the target, and gives it the request's `ptx_version`. Gives null after an error.
mlir::NVVM::NVVMTargetAttr SettleNvidiaTarget(Session& session, mlir::NVVM::NVVMTargetAttr target,
                                              mlir::Location location);

// The highest version among features such as "+ptx78,+sm_90", or 0.
unsigned PtxVersionIn(llvm::StringRef features);

// The feature for the version nearest to `wanted` that both the chip and this server can have.
std::string NearestPtxFeature(Workspace& workspace, llvm::StringRef chip, unsigned wanted);

// The version that the machine writes, as "8.7".
std::string DescribePtxVersion(Workspace& workspace, const MachineSpec& machine);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_TARGETS_H_
