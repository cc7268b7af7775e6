#include "server/compiler/backend/nvidia/targets.h"

#include <re2/re2.h>

#include <map>
#include <mutex>

#include "server/compiler/backend/nvidia/lowering.h"
#include "server/compiler/backend/nvidia/tools.h"
#include "server/compiler/backend/target_checks.h"

namespace kiln {
namespace {

using mlir::NVVM::NVVMTargetAttr;

constexpr char kTriple[] = "nvptx64-nvidia-cuda";
// The PTX version of CUDA 12.0, which every later release of CUDA 12 also reads.
constexpr unsigned kCuda12Version = 80;

const llvm::MCSubtargetInfo& Tables() {
  static const llvm::MCSubtargetInfo* const tables = SubtargetTables(kTriple).release();
  return *tables;
}

std::string Feature(unsigned version) { return "+ptx" + std::to_string(version); }

std::string Dotted(unsigned version) {
  return std::to_string(version / 10) + "." + std::to_string(version % 10);
}

// Returns 0 unless `text` has the form "8.7".
unsigned ParseVersion(const std::string& text) {
  static const RE2 dotted(R"((\d\d?)\.(\d))");
  unsigned major = 0;
  unsigned minor = 0;
  return RE2::FullMatch(text, dotted, &major, &minor) ? major * 10 + minor : 0;
}

// The versions that LLVM can write and the assembler can read, from the oldest.
const std::vector<unsigned>& KnownVersions() {
  static const auto* const known = [] {
    auto* versions = new std::vector<unsigned>;
    for (const llvm::SubtargetFeatureKV& feature : Tables().getAllProcessorFeatures()) {
      if (const unsigned version = PtxVersionIn(std::string("+") + feature.Key))
        versions->push_back(version);
    }
    llvm::sort(*versions);
    // Drop the versions that are too new for the assembler. A build without the assembler keeps
    // them all.
    const auto newest = llvm::find_if(llvm::reverse(*versions), AssemblerKnowsPtx);
    if (newest != versions->rend()) versions->erase(newest.base(), versions->end());
    return versions;
  }();
  return *known;
}

// Returns the oldest PTX version that supports the chip. LLVM has no API for this, but uses that
// version when none is requested, so this compiles an empty module and reads its `.version`.
unsigned OldestVersion(Workspace& workspace, llvm::StringRef chip) {
  static std::mutex mutex;
  static auto* const known = new llvm::StringMap<unsigned>;
  if (const std::lock_guard lock(mutex); known->contains(chip)) return known->lookup(chip);
  const MachineSpec machine = {kTriple, chip.str()};
  llvm::LLVMContext context;
  llvm::Module empty("", context);
  empty.setDataLayout(machine.DataLayout());
  const std::string ptx = workspace.NewGenerator(machine).Run(empty);
  const unsigned version =
      ParseVersion(llvm::StringRef(ptx).split(".version ").second.split('\n').first.str());
  const std::lock_guard lock(mutex);
  return (*known)[chip] = version;
}

NVVMTargetAttr WithPtxFeature(NVVMTargetAttr target, const std::string& feature) {
  llvm::SmallVector<llvm::StringRef> features = {feature};
  for (const llvm::StringRef other : llvm::split(target.getFeatures(), ',')) {
    if (!other.empty() && !other.drop_front().starts_with("ptx")) features.push_back(other);
  }
  return NVVMTargetAttr::get(target.getContext(), target.getO(), target.getTriple(),
                             target.getChip(), llvm::join(features, ","), target.getFlags(),
                             target.getLink(), target.getVerifyTarget());
}

LogicalResult CheckChipAndFeatures(NVVMTargetAttr target, mlir::Location location) {
  const llvm::Triple triple(target.getTriple());
  if (triple.getArch() != llvm::Triple::nvptx64 || triple.getOS() == llvm::Triple::NVCL) {
    return mlir::emitError(location) << "triple '" << target.getTriple()
                                     << "' is not valid for #nvvm.target; use '" << kTriple << "'";
  }
  if (!llvm::is_contained(NvidiaChips(), target.getChip())) {
    EmitUnknownChip(location, target.getChip(), NvidiaChips());
    return failure();
  }
  for (const llvm::StringRef feature : llvm::split(target.getFeatures(), ',')) {
    if (PtxVersionIn(feature) > KnownVersions().back()) {
      return mlir::emitError(location)
             << "feature '" << feature
             << "' asks for a newer PTX version than this server has; its newest is '"
             << Feature(KnownVersions().back()) << "'";
    }
  }
  const auto features = ParseFeatures(target.getFeatures(), Tables(), location);
  if (failed(features)) return failure();
  for (const auto& [name, on] : *features) {
    if (on && name.starts_with("sm_") && !target.getChip().starts_with(name)) {
      return mlir::emitError(location)
             << "feature '+" << name << "' contradicts chip '" << target.getChip() << "'";
    }
  }
  return success();
}

}  // namespace

const std::vector<std::string>& NvidiaChips() {
  static const auto* const chips = [] {
    auto* names = new std::vector<std::string>;
    for (const auto& chip : Tables().getAllProcessorDescriptions()) names->emplace_back(chip.Key);
    // Put the old chips last, because `DidYouMean` suggests the first of equally close names.
    llvm::sort(*names, [](llvm::StringRef a, llvm::StringRef b) {
      const auto is_old = [](llvm::StringRef chip) { return chip.compare_numeric("sm_75") < 0; };
      return is_old(a) != is_old(b) ? is_old(b) : a.compare_numeric(b) < 0;
    });
    return names;
  }();
  return *chips;
}

bool NvidiaCodeRunsOn(llvm::StringRef target, llvm::StringRef chip, bool as_ptx) {
  const unsigned made_for = ComputeCapability(target);
  const unsigned own = ComputeCapability(chip);
  // The suffix "a" ties code to one chip, and "f" to its family.
  if (made_for == 0 || target.ends_with("a")) return own == made_for;
  return own >= made_for && (own / 10 == made_for / 10 || (as_ptx && !target.ends_with("f")));
}

mlir::Attribute NvidiaTargetForChip(Session& session, llvm::StringRef chip) {
  if (!llvm::is_contained(NvidiaChips(), chip)) return nullptr;
  session.context.loadDialect<mlir::NVVM::NVVMDialect>();
  // CUDA 13 has dropped these chips, so their PTX is for an older assembler or driver.
  const unsigned capability = ComputeCapability(chip);
  const bool needs_cuda12 = capability < 75 || capability == 101;
  return NVVMTargetAttr::get(&session.context, 2, kTriple, chip,
                             needs_cuda12
                                 ? NearestPtxFeature(session.workspace, chip, kCuda12Version)
                                 : Feature(KnownVersions().back()));
}

mlir::Attribute KeepPtxVersion(Session& session, mlir::Attribute requested, mlir::ArrayAttr own) {
  const auto target = llvm::cast<NVVMTargetAttr>(requested);
  unsigned wanted = 0;
  for (const NVVMTargetAttr each : TargetsLike<NVVMTargetAttr>(target.getChip(), own))
    wanted = std::max(wanted, PtxVersionIn(each.getFeatures()));
  if (wanted == 0) return target;
  return WithPtxFeature(target, NearestPtxFeature(session.workspace, target.getChip(), wanted));
}

NVVMTargetAttr SettleNvidiaTarget(Session& session, NVVMTargetAttr target,
                                  mlir::Location location) {
  const std::string& text = session.options().ptx_version();
  const unsigned version = ParseVersion(text);
  if (!text.empty() && !llvm::is_contained(KnownVersions(), version)) {
    mlir::emitError(location) << "'" << text << "' is no PTX version that this server writes; give "
                              << "one such as 8.0, up to " << Dotted(KnownVersions().back());
    return nullptr;
  }
  if (version != 0) target = WithPtxFeature(target, Feature(version));
  if (failed(CheckChipAndFeatures(target, location))) return nullptr;
  if (version != 0 && version < OldestVersion(session.workspace, target.getChip())) {
    mlir::emitError(location) << target.getChip() << " needs PTX version "
                              << Dotted(OldestVersion(session.workspace, target.getChip()))
                              << " or later, not " << text;
    return nullptr;
  }
  return target;
}

unsigned PtxVersionIn(llvm::StringRef features) {
  unsigned highest = 0;
  for (llvm::StringRef feature : llvm::split(features, ',')) {
    if (unsigned version = 0;
        feature.consume_front("+ptx") && llvm::to_integer(feature, version, 10))
      highest = std::max(highest, version);
  }
  return highest;
}

std::string NearestPtxFeature(Workspace& workspace, llvm::StringRef chip, unsigned wanted) {
  const unsigned version = std::max(wanted, OldestVersion(workspace, chip));
  return Feature(*std::prev(llvm::upper_bound(KnownVersions(), version)));
}

std::string DescribePtxVersion(Workspace& workspace, const MachineSpec& machine) {
  const unsigned stated = PtxVersionIn(machine.features);
  return Dotted(stated != 0 ? stated : OldestVersion(workspace, machine.chip));
}

}  // namespace kiln
