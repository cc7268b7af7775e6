// AMD's code object versions. LLVM and MLIR call the version an "ABI", and write version 6 as 600.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_VERSIONS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_VERSIONS_H_

#include "llvm/IR/Module.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// See `KeepVersions`.
mlir::Attribute KeepCodeObjectVersion(mlir::Attribute requested, mlir::ArrayAttr own);

// Returns the ABI that the request asks for, or else the target's.
FailureOr<unsigned> ChooseAbi(Session& session, mlir::ROCDL::ROCDLTargetAttr target,
                              llvm::StringRef chip, mlir::Location location);

// Makes `abi` and the module's flag agree, or reports that they cannot.
void SettleModuleAbi(Session& session, llvm::Module& module, llvm::StringRef chip, unsigned& abi);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_VERSIONS_H_
