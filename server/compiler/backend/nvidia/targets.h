// NVIDIA's chips and PTX versions. A version is stored as ten times its number: 87 for PTX 8.7.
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

// For an unknown chip, returns null without emitting an error.
mlir::Attribute NvidiaTargetForChip(Session& session, llvm::StringRef chip);

// See `KeepVersions`.
mlir::Attribute KeepPtxVersion(Session& session, mlir::Attribute requested, mlir::ArrayAttr own);

// Validates the target, and applies the request's `ptx_version` to it. Returns null after an error.
mlir::NVVM::NVVMTargetAttr SettleNvidiaTarget(Session& session, mlir::NVVM::NVVMTargetAttr target,
                                              mlir::Location location);

// The highest version among features such as "+ptx78,+sm_90", or 0.
unsigned PtxVersionIn(llvm::StringRef features);

// Returns the feature, such as "+ptx80", for the version nearest to `wanted` that both the chip and
// this server support.
std::string NearestPtxFeature(Workspace& workspace, llvm::StringRef chip, unsigned wanted);

// Returns the PTX version that code generation for `machine` writes, such as "8.7".
std::string DescribePtxVersion(Workspace& workspace, const MachineSpec& machine);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_TARGETS_H_
