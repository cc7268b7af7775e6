// Builds the outputs that combine several units, for EMIT_MLIR and EMIT_BUNDLE.
#ifndef KILN_SERVER_COMPILER_PACKAGE_H_
#define KILN_SERVER_COMPILER_PACKAGE_H_

#include <string>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Returns a unit's element of `Package.objects`: `object` wrapped in a gpu.object attribute, with
// the metadata that upstream would record about the lowered `module`.
std::string WrapObject(Session& session, mlir::gpu::GPUModuleOp module, mlir::Attribute target,
                       llvm::StringRef object);

// Runs a Package task: puts a gpu.binary in the place of each gpu.module, and then runs
// `MlirOptions.pass_pipeline`.
LogicalResult RunPackage(Session& session, const task::Package& package);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_PACKAGE_H_
