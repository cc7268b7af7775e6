// Target validation that both vendors share.
#ifndef KILN_SERVER_COMPILER_BACKEND_TARGET_CHECKS_H_
#define KILN_SERVER_COMPILER_BACKEND_TARGET_CHECKS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "llvm/MC/MCSubtargetInfo.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

inline constexpr char kHowToGetToolkits[] =
    "; put micromamba, mamba or conda on PATH, or set CUDA_HOME or ROCM_PATH to a toolkit that "
    "has them, and build Kiln again";

// LLVM's tables of chips and features for a triple.
std::unique_ptr<llvm::MCSubtargetInfo> SubtargetTables(llvm::StringRef triple);

void EmitUnknownChip(mlir::Location location, llvm::StringRef chip,
                     const std::vector<std::string>& known);

// Splits "+a,-b" into names and whether each is on. Refuses a feature that has no sign,
// is not in `tables`, or is both on and off.
FailureOr<std::map<std::string, bool>> ParseFeatures(llvm::StringRef features,
                                                     const llvm::MCSubtargetInfo& tables,
                                                     mlir::Location location);

// Warns of each flag that is not `known`, which upstream would silently ignore.
void WarnOfUnknownFlags(mlir::DictionaryAttr flags, const std::vector<std::string>& known,
                        mlir::Location location);

// Selects the module's `own` targets from which a target for `chip` should inherit its version:
// those for the same chip or, if there are none, all those of the same vendor.
template <typename Target>
llvm::SmallVector<Target> TargetsLike(llvm::StringRef chip, mlir::ArrayAttr own) {
  llvm::SmallVector<Target> of_vendor;
  llvm::SmallVector<Target> of_chip;
  for (const mlir::Attribute each : own) {
    const auto target = llvm::dyn_cast<Target>(each);
    if (target) (target.getChip() == chip ? of_chip : of_vendor).push_back(target);
  }
  return of_chip.empty() ? of_vendor : of_chip;
}

// The attachments that a target's `link` names.
FailureOr<std::vector<const v1::File*>> FindLinkFiles(Session& session, mlir::ArrayAttr link,
                                                      mlir::Location location);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_TARGET_CHECKS_H_
