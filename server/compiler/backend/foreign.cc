#include "server/compiler/backend/foreign.h"

#include "mlir/Dialect/LLVMIR/XeVMDialect.h"

namespace kiln {

namespace gpu = mlir::gpu;

gpu::TargetOptions UpstreamOptions(const v1::Options& options) {
  const v1::Emit emit = ObjectFormat(options);
  const gpu::CompilationTarget format = emit == v1::EMIT_BIN      ? gpu::CompilationTarget::Binary
                                        : emit == v1::EMIT_FATBIN ? gpu::CompilationTarget::Fatbin
                                        : emit == v1::EMIT_ISA    ? gpu::CompilationTarget::Assembly
                                                                  : gpu::CompilationTarget::Offload;
  return {"", {}, "", options.mlir().section(), format};
}

bool IsForeign(mlir::Attribute target) {
  return !llvm::is_contained({"nvvm.target", "rocdl.target"},
                             target.getAbstractAttribute().getName());
}

LogicalResult CheckForeignTarget(mlir::Attribute target, mlir::Location location) {
  const auto xevm = llvm::dyn_cast<mlir::xevm::XeVMTargetAttr>(target);
  if (!xevm) return success();
  if (!llvm::Triple(xevm.getTriple()).isSPIRV()) {
    return mlir::emitError(location)
           << "triple '" << xevm.getTriple()
           << "' is not valid for #xevm.target; use 'spirv64-unknown-unknown'";
  }
  if (xevm.getLinkFiles() && !xevm.getLinkFiles().empty()) {
    return mlir::emitError(location)
           << "the `linkFiles` of #xevm.target would have the server open files";
  }
  return success();
}

FailureOr<v1::Output> SerializeForeign(Session& session, mlir::gpu::GPUModuleOp module,
                                       mlir::Attribute target) {
  const v1::Emit format = ObjectFormat(session.options());
  if (format == v1::EMIT_LLVM || !session.job.libraries().empty()) {
    return module.emitError() << session.target_name
                              << " targets take neither --emit llvm nor --link";
  }
  if (failed(session.Enter(Step::kCodegen))) return failure();
  const auto object = llvm::cast<mlir::gpu::TargetAttrInterface>(target).serializeToObject(
      module, UpstreamOptions(session.options()));
  if (!object) return failure();
  v1::Output output;
  const bool is_binary = !llvm::isa<mlir::xevm::XeVMTargetAttr>(target) || format == v1::EMIT_BIN ||
                         format == v1::EMIT_FATBIN;
  output.set_extension(is_binary ? "spv" : format == v1::EMIT_ISA ? "spvasm" : "bc");
  output.set_data(object->data(), object->size());
  return output;
}

}  // namespace kiln
