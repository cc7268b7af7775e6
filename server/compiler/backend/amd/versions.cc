#include "server/compiler/backend/amd/versions.h"

#include "llvm/IR/Constants.h"
#include "server/compiler/backend/target_checks.h"

namespace kiln {
namespace {

using mlir::ROCDL::ROCDLTargetAttr;

constexpr char kAbiFlag[] = "amdhsa_code_object_version";
constexpr unsigned kDefaultAbi = 600;

LogicalResult CheckAbi(llvm::StringRef chip, uint64_t abi, mlir::Location location) {
  if (abi != 400 && abi != 500 && abi != 600) {
    return mlir::emitError(location) << "ABI " << abi << " is unknown; use 400, 500 or 600";
  }
  if (chip.ends_with("generic") && abi != 600) {
    return mlir::emitError(location)
           << chip << " needs ABI 600 (code object version 6), not " << abi;
  }
  return success();
}

}  // namespace

mlir::Attribute KeepCodeObjectVersion(mlir::Attribute requested, mlir::ArrayAttr own) {
  const auto target = llvm::cast<ROCDLTargetAttr>(requested);
  llvm::StringRef abi;
  for (const ROCDLTargetAttr each : TargetsLike<ROCDLTargetAttr>(target.getChip(), own))
    abi = std::max(abi, each.getAbi());
  // Generic chips need version 6, so they keep the default.
  if (abi.empty() || target.getChip().contains("generic")) return target;
  return ROCDLTargetAttr::get(target.getContext(), target.getO(), target.getTriple(),
                              target.getChip(), target.getFeatures(), abi);
}

FailureOr<unsigned> ChooseAbi(Session& session, ROCDLTargetAttr target, llvm::StringRef chip,
                              mlir::Location location) {
  const uint32_t version = session.options().code_object_version();
  if (version != 0 && (version < 4 || version > 6)) {
    return mlir::emitError(location)
           << "code object version " << version << " is unknown; use 4, 5 or 6";
  }
  unsigned abi = version * 100;
  if (version == 0) llvm::to_integer(target.getAbi(), abi, 10);
  if (failed(CheckAbi(chip, abi, location))) return failure();
  return abi;
}

void SettleModuleAbi(Session& session, llvm::Module& module, llvm::StringRef chip, unsigned& abi) {
  const auto* flag =
      llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(module.getModuleFlag(kAbiFlag));
  const uint64_t own = flag != nullptr ? flag->getLimitedValue() : abi;
  const bool is_requested = session.options().code_object_version() != 0;
  // A target with the default ABI may simply not have specified one, so the module's flag takes
  // precedence.
  if (!is_requested && abi == kDefaultAbi) {
    if (succeeded(CheckAbi(chip, own, session.location))) abi = own;
  } else if (own != abi && (!is_requested || own < 500 || abi < 500)) {
    // Versions 5 and 6 have the same layout of hidden parameters, so a request may switch between
    // them. Version 4 differs, and the IR may have the offsets hard-coded.
    mlir::emitError(session.location)
        << "the " << (is_requested ? "requested" : "target's") << " ABI is " << abi
        << ", and the module's " << kAbiFlag << " is " << own;
  }
  if (flag == nullptr || own != abi) module.setModuleFlag(llvm::Module::Error, kAbiFlag, abi);
}

}  // namespace kiln
