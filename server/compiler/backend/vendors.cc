#include "server/compiler/backend/amd/amd.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/backend/foreign.h"
#include "server/compiler/backend/nvidia/nvidia.h"
#include "server/compiler/backend/target_checks.h"

namespace kiln {

mlir::Attribute TargetForChip(Session& session, llvm::StringRef chip) {
  const mlir::Attribute target = chip.starts_with("gfx") ? AmdTargetForChip(session, chip)
                                                         : NvidiaTargetForChip(session, chip);
  if (target || session.has_errors()) return target;
  std::vector<std::string> chips = NvidiaChips();
  llvm::append_range(chips, AmdChips());
  EmitUnknownChip(session.location, chip, chips);
  return nullptr;
}

std::optional<std::string> CheckTarget(Session& session, mlir::Attribute target,
                                       mlir::Location location) {
  if (IsForeign(target)) {
    if (failed(CheckForeignTarget(target, location))) return std::nullopt;
    return target.getDialect().getNamespace().str();
  }
  // Its warnings belong to each unit, which will give them again.
  const mlir::ScopedDiagnosticHandler quiet(&session.context, [](mlir::Diagnostic& diagnostic) {
    return success(diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error);
  });
  const std::unique_ptr<Backend> backend = MakeBackend(session, target, location);
  if (backend == nullptr) return std::nullopt;
  return backend->label;
}

std::unique_ptr<Backend> MakeBackend(Session& session, mlir::Attribute target,
                                     mlir::Location location) {
  return target.getDialect().getNamespace() == "nvvm" ? MakeNvidiaBackend(session, target, location)
                                                      : MakeAmdBackend(session, target, location);
}

std::vector<v1::Vendor> DescribeVendors(Workspace& workspace) {
  return {DescribeNvidia(workspace), DescribeAmd(workspace)};
}

}  // namespace kiln
