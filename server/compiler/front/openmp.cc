#include "server/compiler/front/openmp.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "server/compiler/locate/line_tables.h"

namespace kiln {

LogicalResult CheckOpenMp(Session& session, mlir::gpu::GPUModuleOp module) {
  const auto host_ir = module->getAttrOfType<mlir::StringAttr>("omp.host_ir_filepath");
  if (host_ir && !host_ir.empty()) session.Attachment(host_ir, /*identity=*/false, module.getLoc());
  const auto is_device = module->getAttrOfType<mlir::BoolAttr>("omp.is_target_device");
  module.walk([&](mlir::Operation* op) {
    const bool declared = llvm::isa<mlir::LLVM::GlobalOp>(op) && op->hasAttr("omp.declare_target");
    if (!declared && !IsTargetRegion(op)) return;
    if (!is_device || !is_device.getValue()) {
      op->emitError() << "this is the host's side of an OpenMP program; Kiln compiles the "
                         "device's, whose module has omp.is_target_device = true";
    } else if (auto position = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>()) {
      session.Attachment(position.getFilename(), /*identity=*/true, op->getLoc());
    } else if (!declared) {
      op->getParentOp()->emitError()
          << "an omp.target here has no file and line, from which its kernel's name is made";
    }
  });
  return failure(session.has_errors());
}

}  // namespace kiln
