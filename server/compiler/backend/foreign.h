// SPIR-V and XeVM targets, which MLIR's own serializers compile.
#ifndef KILN_SERVER_COMPILER_BACKEND_FOREIGN_H_
#define KILN_SERVER_COMPILER_BACKEND_FOREIGN_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Converts the request's object format and section into options for MLIR's own serializers.
mlir::gpu::TargetOptions UpstreamOptions(const v1::Options& options);

bool IsForeign(mlir::Attribute target);

// Rejects a target that would make the serializer open files or use another back end.
LogicalResult CheckForeignTarget(mlir::Attribute target, mlir::Location location);

// Returns an output with only its data and extension set.
FailureOr<v1::Output> SerializeForeign(Session& session, mlir::gpu::GPUModuleOp module,
                                       mlir::Attribute target);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_FOREIGN_H_
