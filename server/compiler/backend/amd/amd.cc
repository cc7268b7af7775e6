#include "server/compiler/backend/amd/amd.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/TargetParser/TargetParser.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "server/compiler/backend/amd/block_sizes.h"
#include "server/compiler/backend/amd/bundle.h"
#include "server/compiler/backend/amd/descriptors.h"
#include "server/compiler/backend/amd/libraries.h"
#include "server/compiler/backend/amd/lowering.h"
#include "server/compiler/backend/amd/metadata.h"
#include "server/compiler/backend/amd/repairs.h"
#include "server/compiler/backend/amd/settings.h"
#include "server/compiler/backend/amd/tools.h"
#include "server/compiler/backend/amd/versions.h"
#include "server/compiler/backend/elf.h"
#include "server/compiler/backend/target_checks.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

namespace AMDGPU = llvm::AMDGPU;
using mlir::ROCDL::ROCDLTargetAttr;

constexpr char kTriple[] = "amdgcn-amd-amdhsa";

bool AnyCall(const llvm::Module& module, llvm::function_ref<bool(const llvm::CallBase&)> test) {
  return llvm::any_of(module, [&](const llvm::Function& function) {
    return llvm::any_of(llvm::instructions(function), [&](const llvm::Instruction& instruction) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      return call != nullptr && test(*call);
    });
  });
}

// Returns whether the call passes a nonzero immediate to an AMD intrinsic. Such an immediate can be
// an instruction modifier, which LLVM encodes without checking it.
bool SetsModifier(const llvm::CallBase& call) {
  return call.getCalledOperand()->getName().starts_with(kAmd.intrinsic_prefix) &&
         llvm::any_of(call.args(), [&](const llvm::Use& argument) {
           return call.paramHasAttr(argument.getOperandNo(), llvm::Attribute::ImmArg) &&
                  !llvm::cast<llvm::Constant>(argument)->isNullValue();
         });
}

// Only the assembler rejects instructions that the chip lacks. A piece must therefore go through it
// if the input may have chosen its own features or modifiers.
bool NeedsAssemblerChecks(const llvm::Module& module) {
  return AnyCall(module, SetsModifier) ||
         llvm::any_of(module.getFunctionDefs(), [](const llvm::Function& function) {
           return function.hasFnAttribute("target-features");
         });
}

class AmdBackend : public Backend {
 public:
  AmdBackend(Session& session, AmdControls controls) : session_(session), controls_(controls) {}

  std::string Describe() const override {
    return label + " (wave" + std::to_string(subgroup_size) + ")";
  }

  BlockSizes DeclaredBlockSizes(mlir::Operation* kernel) const override {
    return DeclaredAmdBlockSizes(kernel);
  }

  void AllowBlockSize(mlir::Operation* kernel, int64_t threads) const override {
    AllowAmdBlockSize(kernel, threads);
  }

  LogicalResult CheckLowered(mlir::Operation*) const override { return success(); }

  LogicalResult AdoptSettings(const llvm::Module& module, Locator& locator) override {
    return AdoptAmdSettings(module, subgroup_size, machine, locator);
  }

  LogicalResult Configure(llvm::Module& module, Locator& locator) override {
    for (llvm::Function& function : module) {
      CheckWorkGroupSizes(function, locator);
      MoveAllocasToStack(function);
      KeepTensorCopiesInOrder(function);
      if (session_.options().fast_math()) KeepDivisionsDefined(function);
    }
    SettleModuleAbi(session_, module, machine.chip, controls_.abi);
    return failure(session_.has_errors());
  }

  LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) override {
    if (failed(LinkAmdLibraries(session_, module, controls_, machine, locator))) return failure();
    // A function's own features replace the target's, and library functions specify no wave size,
    // so add it to them.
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

  std::string FindFault(const llvm::GlobalValue& symbol) const override {
    return FindAmdNameFault(symbol);
  }

  llvm::Align AlignmentFor(const llvm::CallBase& call, uint64_t) const override {
    // Transposing loads, and direct loads from global into shared memory, need 16 bytes.
    const llvm::StringRef name = call.getCalledOperand()->getName();
    return llvm::Align(name.contains(".tr") || name.contains(".lds") ? 16 : 1);
  }

  bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const override {
    return symbol.getAddressSpace() == kSharedSpace;
  }

  std::string GenerateCode(llvm::Module& module) override {
    return Generate(module, llvm::CodeGenFileType::AssemblyFile);
  }

  FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) override {
    const std::vector flags = {machine.triple, machine.chip, machine.features};
    task::Assembled assembled = session_.AssembleOnce(assembly, flags, [&] {
      task::Assembled made;
      FailureOr<std::string> relocatable = AssembleAmdgpu(session_, assembly, machine, locator);
      if (failed(relocatable)) return made;
      LinkResult linked = LinkHsaco(session_, {std::move(*relocatable)});
      made.set_object(std::move(linked.hsaco));
      made.set_log(std::move(linked.log));
      return made;
    });
    std::string& hsaco = *assembled.mutable_object();
    if (!assembled.log().empty())
      Emit(hsaco.empty() ? v1::ERROR : v1::WARNING, session_.location) << assembled.log();
    if (hsaco.empty()) return failure();
    std::optional<Object> object = ReadHsaco(std::move(hsaco), generated_from);
    if (!object)
      return mlir::emitError(session_.location)
             << "the assembly must have exactly one .amdgpu_metadata block";
    if (generated_from == nullptr && failed(CheckStatedFigures(*object, machine.chip, locator)))
      return failure();
    return std::move(*object);
  }

  std::optional<llvm::StringSet<>> KernelsOfCompatibleObject(
      const std::string& bytes, const std::string& original) const override {
    const std::optional<Object> object = IsSameKindOfElf(bytes, original, llvm::ELF::EF_AMDGPU_MACH)
                                             ? ReadHsaco(bytes, nullptr)
                                             : std::nullopt;
    if (!object) return std::nullopt;
    llvm::StringSet<> names;
    for (const v1::KernelReport& kernel : object->kernels) names.insert(kernel.name());
    return names;
  }

  bool CanDivide(const llvm::Module& module, task::Piece& piece) const override {
    // Inline assembly can define macros and symbols for the kernels that follow.
    const bool has_assembly = AnyCall(module, std::mem_fn(&llvm::CallBase::isInlineAsm));
    piece.set_target_attribute(Printed(ROCDLTargetAttr::get(
        &session_.context, machine.opt_level, machine.triple, machine.chip, machine.features)));
    return !has_assembly;
  }

  // Writing the object directly avoids printing the assembly and parsing it again. A whole unit
  // does not do this, because its local symbol table, and so its file, would then differ from
  // mlir-opt's.
  FailureOr<Object> CompilePiece(llvm::Module& module, Locator& locator) override {
    if (!NeedsAssemblerChecks(module)) {
      return Object{Generate(module, llvm::CodeGenFileType::ObjectFile)};
    }
    const std::string assembly = GenerateCode(module);
    if (failed(session_.Enter(Step::kAssemble))) return failure();
    FailureOr<std::string> relocatable = AssembleAmdgpu(session_, assembly, machine, locator);
    if (failed(relocatable)) return failure();
    return Object{std::move(*relocatable)};
  }

  std::optional<Object> Link(std::vector<Object> pieces) override {
    std::vector<std::string> relocatables;
    relocatables.reserve(pieces.size());
    for (Object& piece : pieces) relocatables.push_back(std::move(piece.bytes));
    if (!MergeMetadata(relocatables)) return std::nullopt;
    LinkResult linked = LinkHsaco(session_, std::move(relocatables));
    return linked.log.empty() ? ReadHsaco(std::move(linked.hsaco), nullptr) : std::nullopt;
  }

 private:
  std::string Generate(llvm::Module& module, llvm::CodeGenFileType output) {
    generated_from = &module;
    for (llvm::Function& function : module) ScalarizeSingleElements(function);
    return session_.workspace.NewGenerator(machine, output).Run(module);
  }

  Session& session_;
  AmdControls controls_;
};

// Returns the wave size that the code will really have. The features decide it; upstream's wave64
// flag only configures the device libraries.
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

int64_t SharedBytes(llvm::StringRef chip) {
  return int64_t{chip.starts_with("gfx125") ? 320 : chip == "gfx950" ? 160 : 64} << 10;
}

bool IsKnown(llvm::StringRef chip) { return AMDGPU::parseArchAMDGCN(chip) != AMDGPU::GK_NONE; }

}  // namespace

const VendorTraits kAmd = {
    .name = "AMD",
    .dialect = "rocdl",
    .high_level_dialect = "amdgpu",
    .intrinsic_prefix = "llvm.amdgcn.",
    .kernel_convention = llvm::CallingConv::AMDGPU_KERNEL,
    .address_spaces = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
    .syntax = Syntax::kAmdgpu,
    .only_line_directives = false,
    .runs_older_code = false,
    .library_metadata_to_drop = {"opencl.ocl.version", "llvm.ident"},
    .states_figures_from = v1::ISA,
    .block_range_attribute = "amdgpu-flat-work-group-size",
    .assembly_extension = "s",
    .object_extension = "hsaco",
    .bundle_extension = "hipfb",
    .bundle_holds_assembly = false,
    .make_bundle = MakeOffloadBundle,
    .describes_kernels_in_mlir = true,
    .trial = {"gfx942", "__ocml_exp_f32"},
};

const std::vector<std::string>& AmdChips() {
  static const auto* const chips = [] {
    llvm::SmallVector<llvm::StringRef> all;
    AMDGPU::fillValidArchListAMDGCN(all);
    auto* names = new std::vector<std::string>;
    for (const llvm::StringRef name : all) {
      // Skip aliases, and chips that predate the HSA runtime.
      if (name.starts_with("gfx") && !name.starts_with("gfx6")) names->push_back(name.str());
    }
    return names;
  }();
  return *chips;
}

bool AmdCodeRunsOn(llvm::StringRef target, llvm::StringRef chip) {
  // From LLVM's guide to the AMDGPU back end.
  if (target == "gfx9-generic")
    return llvm::is_contained({"gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"}, chip);
  if (target == "gfx9-4-generic") return chip == "gfx942" || chip == "gfx950";
  const AMDGPU::IsaVersion family = AMDGPU::getIsaVersion(target);
  const AMDGPU::IsaVersion own = AMDGPU::getIsaVersion(chip);
  return target.ends_with("-generic") && own.Major == family.Major &&
         (own.Minor == family.Minor || own.Major == 11);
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
  const FailureOr<unsigned> abi = ChooseAbi(session, target, chip, location);
  const auto features = ParseFeatures(feature_text, *tables, location);
  if (failed(features) || failed(CheckModeFeatures(chip, *features, location)) || failed(abi)) {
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
      session, AmdControls{.abi = *abi,
                           .wave64 = *wave_size == 64,
                           .finite_only = fast || target.hasFiniteOnly(),
                           .flush_denormals = fast || target.hasDaz() || options.flush_to_zero(),
                           .correct_sqrt = !fast && target.hasCorrectSqrt() && !options.fast_math(),
                           .unsafe_math = fast || target.hasUnsafeMath() || options.fast_math()});
  const int level = options.has_opt_level() ? static_cast<int>(options.opt_level()) : target.getO();
  backend->traits = &kAmd;
  // Use the chip's canonical name and not an alias, because policies match on the name.
  const std::string name = AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(chip)).str();
  backend->label = name + target.getChip().drop_front(chip.size()).str();
  backend->attribute =
      ROCDLTargetAttr::get(&session.context, level, target.getTriple(), chip, feature_text,
                           std::to_string(*abi), target.getFlags(), target.getLink());
  backend->machine = {target.getTriple().str(), name, feature_text, level};
  backend->subgroup_size = *wave_size;
  // A grid's size is given in threads, in 32 bits.
  constexpr int64_t kMaxGrid = std::numeric_limits<uint32_t>::max();
  backend->limits = {.block = {kMaxBlockSize, kMaxBlockSize, kMaxBlockSize},
                     .grid = {kMaxGrid, kMaxGrid, kMaxGrid},
                     .shared_bytes = SharedBytes(name),
                     .has_clusters = name.starts_with("gfx125")};
  backend->lowering = MakeAmdLowering(*backend, options);
  backend->libraries = std::move(*libraries);
  return backend;
}

v1::Vendor DescribeAmd(Workspace& workspace) {
  v1::Vendor vendor;
  vendor.set_name(kAmd.name.str());
  vendor.set_tools("lld " LLVM_VERSION_STRING);
  if (!workspace.libraries().Has("ocml.bc")) {
    vendor.set_missing(std::string("the ROCm device libraries, which math and printf need") +
                       kHowToGetToolkits);
  }
  for (const std::string& chip : AmdChips()) vendor.add_chips(chip);
  return vendor;
}

}  // namespace kiln
