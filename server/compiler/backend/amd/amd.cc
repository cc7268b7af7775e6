#include "server/compiler/backend/amd/amd.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Constants.h"
#include "llvm/TargetParser/TargetParser.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "server/compiler/backend/amd/libraries.h"
#include "server/compiler/backend/amd/tools.h"
#include "server/compiler/backend/target_checks.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

namespace AMDGPU = llvm::AMDGPU;
using mlir::ROCDL::ROCDLTargetAttr;

constexpr char kTriple[] = "amdgcn-amd-amdhsa";
constexpr char kAbiFlag[] = "amdhsa_code_object_version";
constexpr unsigned kMaxWorkgroupSize = 1024;

const VendorTraits kTraits = {
    .name = "AMD",
    .dialect = "rocdl",
    .intrinsic_prefix = "llvm.amdgcn.",
    .kernel_convention = llvm::CallingConv::AMDGPU_KERNEL,
    .stack_address_space = 5,
    .address_spaces = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
    .syntax = Syntax::kAmdgpu,
    .assembly_extension = "s",
    .object_extension = "hsaco",
    .fatbin_extension = "hsaco",
};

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

class AmdBackend : public Backend {
 public:
  AmdBackend(Session& session, AmdControls controls) : session_(session), controls_(controls) {}

  std::string Describe() const override {
    return label + " (wave" + std::to_string(subgroup_size) + ")";
  }

  LogicalResult CheckLowered(mlir::Operation*) const override { return success(); }

  LogicalResult Configure(llvm::Module& module, Locator& locator) override {
    for (const llvm::Function& function : module) CheckAttributes(function, locator);
    auto* own =
        llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(module.getModuleFlag(kAbiFlag));
    if (own == nullptr) {
      module.addModuleFlag(llvm::Module::Error, kAbiFlag, controls_.abi);
    } else if (own->getLimitedValue() != controls_.abi) {
      // The target's ABI is 600 both by choice and by default; the module's is a choice.
      if (controls_.abi != 600) {
        return mlir::emitError(session_.location)
               << "the target's ABI is " << controls_.abi << ", and the module's " << kAbiFlag
               << " is " << own->getLimitedValue();
      }
      if (failed(CheckAbi(machine.chip, own->getLimitedValue(), session_.location)))
        return failure();
      controls_.abi = own->getLimitedValue();
    }
    return failure(session_.has_errors());
  }

  LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) override {
    if (failed(LinkAmdLibraries(session_, module, controls_, machine, locator))) return failure();
    // A function's own features replace the target's, and the libraries' name no wave size.
    const llvm::StringRef wave64 = "+wavefrontsize64";
    if (!llvm::StringRef(machine.features).contains(wave64)) return success();
    for (llvm::Function& function : module) {
      const llvm::Attribute own = function.getFnAttribute("target-features");
      if (own.isValid() && !own.getValueAsString().contains(wave64)) {
        function.addFnAttr("target-features", (own.getValueAsString() + "," + wave64).str());
      }
    }
    return success();
  }

  bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const override {
    return symbol.getAddressSpace() == kSharedSpace;
  }

  void PrepareCodegen(llvm::Module&) override {}

  FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) override {
    return AssembleHsaco(session_, assembly, machine, locator);
  }

  FailureOr<std::string> Fatbin(const std::string&, const Object& object) override {
    return object.bytes;
  }

 private:
  // LLVM passes over these mistakes in silence, or reports them nowhere in particular.
  void CheckAttributes(const llvm::Function& function, Locator& locator) const {
    const auto error = [&] {
      return mlir::emitError(locator.OfSymbol(function.getName()))
             << "'" << function.getName() << "' ";
    };
    const llvm::Attribute sizes = function.getFnAttribute("amdgpu-flat-work-group-size");
    if (sizes.isStringAttribute()) {
      const auto [first, second] = sizes.getValueAsString().split(',');
      unsigned min = 0;
      unsigned max = 0;
      if (first.trim().getAsInteger(10, min) || second.trim().getAsInteger(10, max) || min == 0 ||
          min > max || max > kMaxWorkgroupSize) {
        error() << "has the flat work group size \"" << sizes.getValueAsString()
                << R"("; it must be "MIN,MAX", from 1 to )" << kMaxWorkgroupSize;
      }
    }
    if (const llvm::MDNode* required = function.getMetadata("reqd_work_group_size")) {
      uint64_t threads = 1;
      for (const llvm::MDOperand& operand : required->operands()) {
        const auto* size = llvm::mdconst::dyn_extract_or_null<llvm::ConstantInt>(operand);
        threads = llvm::SaturatingMultiply(threads, size != nullptr ? size->getLimitedValue() : 0);
      }
      if (threads > kMaxWorkgroupSize) {
        error() << "requires a work group size of " << threads << ", over the limit of "
                << kMaxWorkgroupSize;
      }
    }
    const std::string other = subgroup_size == 64 ? "wavefrontsize32" : "wavefrontsize64";
    if (function.getFnAttribute("target-features").getValueAsString().contains("+" + other)) {
      error() << "has the feature +" << other << ", and the target's wave size is "
              << subgroup_size;
    }
  }

  Session& session_;
  AmdControls controls_;
};

// The wave size that the code will have. Upstream's flag only configures the libraries.
FailureOr<unsigned> FindWaveSize(ROCDLTargetAttr target, llvm::StringRef chip,
                                 const std::map<std::string, bool>& features,
                                 mlir::Location location) {
  const auto is = [&](const char* name, bool on) {
    return features.contains(name) && features.at(name) == on;
  };
  const bool has32 =
      (AMDGPU::getArchAttrAMDGCN(AMDGPU::parseArchAMDGCN(chip)) & AMDGPU::FEATURE_WAVE32) != 0;
  if (is("wavefrontsize32", true) && is("wavefrontsize64", true)) {
    return mlir::emitError(location)
           << "the features +wavefrontsize32 and +wavefrontsize64 contradict each other";
  }
  const unsigned size =
      is("wavefrontsize32", true) || (has32 && !is("wavefrontsize64", true)) ? 32 : 64;
  const std::string feature = "wavefrontsize" + std::to_string(size);
  if (size == 32 ? !has32 : chip.starts_with("gfx125")) {
    return mlir::emitError(location)
           << chip << " has no wave size " << size << "; remove the feature +" << feature;
  }
  if (is(feature.c_str(), false)) {
    return mlir::emitError(location) << "the feature -" << feature << " leaves " << chip
                                     << " with no wave size; turn one on with a plus sign";
  }
  if (size == 64 && !target.hasWave64()) {
    if (has32) {
      return mlir::emitError(location)
             << "the feature +wavefrontsize64 conflicts with the flag no_wave64";
    }
    mlir::emitWarning(location) << chip << " has only wave size 64; no_wave64 is ignored";
  }
  return size;
}

LogicalResult CheckModeFeatures(llvm::StringRef chip, const std::map<std::string, bool>& features,
                                mlir::Location location) {
  const unsigned has = AMDGPU::getArchAttrAMDGCN(AMDGPU::parseArchAMDGCN(chip));
  for (const auto& [name, bit] :
       {std::pair("xnack", AMDGPU::FEATURE_XNACK), std::pair("sramecc", AMDGPU::FEATURE_SRAMECC)}) {
    if (features.contains(name) && features.at(name) && (has & bit) == 0) {
      return mlir::emitError(location) << chip << " does not have the feature '" << name << "'";
    }
  }
  return success();
}

// "gfx90a:xnack-" is the chip gfx90a with the feature "-xnack".
std::pair<llvm::StringRef, std::string> SplitTargetId(llvm::StringRef id,
                                                      llvm::StringRef features) {
  const auto [chip, suffixes] = id.split(':');
  std::string all = features.str();
  for (const llvm::StringRef suffix : llvm::split(suffixes, ':')) {
    if (suffix.empty()) continue;
    if (!all.empty()) all += ',';
    const bool has_sign = suffix.ends_with("+") || suffix.ends_with("-");
    all += has_sign ? (suffix.take_back() + suffix.drop_back()).str() : suffix.str();
  }
  return {chip, all};
}

bool IsKnown(llvm::StringRef chip) { return AMDGPU::parseArchAMDGCN(chip) != AMDGPU::GK_NONE; }

}  // namespace

const std::vector<std::string>& AmdChips() {
  static const auto* const chips = [] {
    llvm::SmallVector<llvm::StringRef> all;
    AMDGPU::fillValidArchListAMDGCN(all);
    auto* names = new std::vector<std::string>;
    for (const llvm::StringRef name : all) {
      // The others are aliases, and chips from before the HSA runtime.
      if (name.starts_with("gfx") && !name.starts_with("gfx6")) names->push_back(name.str());
    }
    return names;
  }();
  return *chips;
}

mlir::Attribute AmdTargetForChip(Session& session, llvm::StringRef chip) {
  if (!IsKnown(chip.split(':').first)) return nullptr;
  session.context.loadDialect<mlir::ROCDL::ROCDLDialect>();
  return ROCDLTargetAttr::get(&session.context, 2, kTriple, chip);
}

std::unique_ptr<Backend> MakeAmdBackend(Session& session, mlir::Attribute attribute,
                                        mlir::Location location) {
  static const llvm::MCSubtargetInfo* const tables = SubtargetTables(kTriple).release();
  const auto target = llvm::cast<ROCDLTargetAttr>(attribute);
  const llvm::Triple triple(target.getTriple());
  if (triple.getArch() != llvm::Triple::amdgcn || triple.getOS() != llvm::Triple::AMDHSA) {
    mlir::emitError(location) << "triple '" << target.getTriple()
                              << "' is not valid for #rocdl.target; use '" << kTriple << "'";
    return nullptr;
  }
  const auto [chip, feature_text] = SplitTargetId(target.getChip(), target.getFeatures());
  if (!IsKnown(chip)) {
    EmitUnknownChip(location, chip, AmdChips());
    return nullptr;
  }
  unsigned abi = 0;
  (void)target.getAbi().getAsInteger(10, abi);
  const auto features = ParseFeatures(feature_text, *tables, location);
  if (failed(features) || failed(CheckModeFeatures(chip, *features, location)) ||
      failed(CheckAbi(chip, abi, location))) {
    return nullptr;
  }
  const FailureOr<unsigned> wave_size = FindWaveSize(target, chip, *features, location);
  auto libraries = FindLinkFiles(session, target.getLink(), location);
  if (failed(wave_size) || failed(libraries)) return nullptr;
  WarnOfUnknownFlags(
      target.getFlags(),
      {"daz", "fast", "finite_only", "no_wave64", "unsafe_math", "unsafe_sqrt", "wave64"},
      location);

  const v1::Options& options = session.options();
  const bool fast = target.hasFastMath();
  auto backend = std::make_unique<AmdBackend>(
      session, AmdControls{.abi = abi,
                           .wave64 = *wave_size == 64,
                           .finite_only = fast || target.hasFiniteOnly(),
                           .flush_denormals = fast || target.hasDaz() || options.flush_to_zero(),
                           .correct_sqrt = !fast && target.hasCorrectSqrt() && !options.fast_math(),
                           .unsafe_math = fast || target.hasUnsafeMath() || options.fast_math()});
  const int level = options.has_opt_level() ? static_cast<int>(options.opt_level()) : target.getO();
  backend->traits = &kTraits;
  // One name for each chip, whatever its aliases, since policies filter by it.
  const std::string name = AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(chip)).str();
  backend->label = name + target.getChip().drop_front(chip.size()).str();
  backend->attribute =
      ROCDLTargetAttr::get(&session.context, level, target.getTriple(), chip, feature_text,
                           target.getAbi(), target.getFlags(), target.getLink());
  backend->machine = {target.getTriple().str(), name, feature_text, level};
  backend->subgroup_size = *wave_size;
  backend->libraries = std::move(*libraries);
  return backend;
}

v1::Vendor DescribeAmd(Workspace& workspace) {
  v1::Vendor vendor;
  vendor.set_name(kTraits.name.str());
  vendor.set_tools("lld " LLVM_VERSION_STRING);
  if (!workspace.libraries().Has("ocml.bc")) {
    vendor.set_missing(std::string("the ROCm device libraries, which math and printf need") +
                       kHowToGetToolkits);
  }
  for (const std::string& chip : AmdChips()) vendor.add_chips(chip);
  return vendor;
}

}  // namespace kiln
