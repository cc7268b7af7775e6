// The one place that knows which vendors there are.
#include "server/compiler/backend/amd/amd.h"
#include "server/compiler/backend/amd/settings.h"
#include "server/compiler/backend/amd/versions.h"
#include "server/compiler/backend/backend.h"
#include "server/compiler/backend/nvidia/nvidia.h"
#include "server/compiler/backend/nvidia/targets.h"
#include "server/compiler/backend/target_checks.h"
#include "server/compiler/locate/ptx_syntax.h"

namespace kiln {

mlir::Attribute TargetForChip(Session& session, llvm::StringRef chip) {
  const mlir::Attribute target = chip.starts_with("gfx") ? AmdTargetForChip(session, chip)
                                                         : NvidiaTargetForChip(session, chip);
  if (target || session.has_errors()) return target;
  EmitUnknownChip(session.location, chip, AllChips());
  return nullptr;
}

std::string ChipOfFunction(const llvm::Function& function) {
  const llvm::StringRef chip = function.getFnAttribute("target-cpu").getValueAsString();
  return chip.starts_with("gfx") ? AmdTargetId(function) : chip.str();
}

std::string ChipOfAssembly(const std::string& assembly) {
  return IsPtx(assembly) ? ChipOfPtx(assembly) : AmdTargetId(assembly);
}

mlir::Attribute KeepVersions(Session& session, mlir::Attribute requested, mlir::ArrayAttr own) {
  return VendorOfDialect(requested.getDialect().getNamespace()) == &kNvidia
             ? KeepPtxVersion(session, requested, own)
             : KeepCodeObjectVersion(requested, own);
}

const std::vector<std::string>& AllChips() {
  static const auto* const chips = [] {
    auto* all = new std::vector(NvidiaChips());
    llvm::append_range(*all, AmdChips());
    return all;
  }();
  return *chips;
}

std::vector<std::string> ChipsThatRun(const std::string& chip, bool as_assembly) {
  std::vector<std::string> chips = {chip};
  const bool amd = chip.starts_with("gfx");
  llvm::copy_if(
      amd ? AmdChips() : NvidiaChips(), std::back_inserter(chips), [&](const std::string& other) {
        return amd ? AmdCodeRunsOn(chip, other) : NvidiaCodeRunsOn(chip, other, as_assembly);
      });
  return chips;
}

const VendorTraits* VendorOfDialect(llvm::StringRef dialect) {
  for (const VendorTraits* vendor : {&kNvidia, &kAmd}) {
    if (dialect == vendor->dialect || dialect == vendor->high_level_dialect) return vendor;
  }
  return nullptr;
}

std::unique_ptr<Backend> MakeBackend(Session& session, mlir::Attribute target,
                                     mlir::Location location) {
  return VendorOfDialect(target.getDialect().getNamespace()) == &kNvidia
             ? MakeNvidiaBackend(session, target, location)
             : MakeAmdBackend(session, target, location);
}

std::vector<std::pair<const VendorTraits*, v1::Vendor>> DescribeVendors(Workspace& workspace) {
  return {{&kNvidia, DescribeNvidia(workspace)}, {&kAmd, DescribeAmd(workspace)}};
}

}  // namespace kiln
