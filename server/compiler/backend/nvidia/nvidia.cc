#include "server/compiler/backend/nvidia/nvidia.h"

#include <re2/re2.h>

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "server/compiler/backend/elf.h"
#include "server/compiler/backend/nvidia/atomics.h"
#include "server/compiler/backend/nvidia/flags.h"
#include "server/compiler/backend/nvidia/log.h"
#include "server/compiler/backend/nvidia/lowering.h"
#include "server/compiler/backend/nvidia/repairs.h"
#include "server/compiler/backend/nvidia/tools.h"
#include "server/compiler/backend/target_checks.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/ir/link.h"
#include "server/compiler/locate/line_tables.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

using mlir::NVVM::NVVMTargetAttr;

constexpr char kTriple[] = "nvptx64-nvidia-cuda";
constexpr uint64_t kMaxStackBytes = 512 << 10;
// With fewer kernels, the assembler's threads cost more than they save.
constexpr size_t kMinKernelsForThreads = 8;
// With threads it holds every kernel in memory at once, at over a megabyte each.
constexpr size_t kMaxKernelsForThreads = 400;
constexpr size_t kMaxBytesForThreads = size_t{4} << 20;
constexpr char kLibdevice[] = "libdevice.10.bc";

const llvm::MCSubtargetInfo& Tables() {
  static const llvm::MCSubtargetInfo* const tables = SubtargetTables(kTriple).release();
  return *tables;
}

// The newest PTX version that both LLVM and the assembler know, as "+ptx90".
std::string NewestPtxFeature() {
  std::vector<unsigned> versions;
  for (const llvm::SubtargetFeatureKV& feature : Tables().getAllProcessorFeatures()) {
    llvm::StringRef name = feature.Key;
    unsigned version = 0;
    if (name.consume_front("ptx") && !name.getAsInteger(10, version)) versions.push_back(version);
  }
  llvm::sort(versions, std::greater());
  const auto accepted = llvm::find_if(versions, AssemblerKnowsPtx);
  return "+ptx" + std::to_string(accepted == versions.end() ? versions.front() : *accepted);
}

const std::string& DefaultFeatures() {
  static const std::string* const features = new std::string(NewestPtxFeature());
  return *features;
}

// What the driver supplies when it loads a cubin, with the type of each.
const llvm::StringMap<std::string>& DriverFunctions() {
  static const auto* const functions =
      new llvm::StringMap<std::string>{{"__assertfail", "void (ptr, ptr, i32, ptr, i64)"},
                                       {"free", "void (ptr)"},
                                       {"malloc", "ptr (i64)"},
                                       {"vprintf", "i32 (ptr, ptr)"}};
  return *functions;
}

// A function's type as PTX sees it, where any pointer is 64 bits.
std::string AsBits(std::string type) {
  static const RE2 pointer(R"(ptr( addrspace\(\d+\))?)");
  RE2::GlobalReplace(&type, pointer, "i64");
  return type;
}

class NvidiaBackend : public Backend {
 public:
  NvidiaBackend(Session& session, std::vector<std::string> flags)
      : session_(session), flags_(std::move(flags)), line_info_(session.options().line_info()) {}

  std::string Describe() const override {
    // The version may be the chip's default, which only the PTX itself tells.
    llvm::LLVMContext context;
    llvm::Module empty("", context);
    empty.setDataLayout(machine.DataLayout());
    const std::string ptx = session_.workspace.NewGenerator(machine).Run(empty);
    const llvm::StringRef version =
        llvm::StringRef(ptx).split(".version ").second.split('\n').first;
    return label + " with PTX version " + version.str();
  }

  BlockSizes DeclaredBlockSizes(mlir::Operation* kernel) const override {
    BlockSizes sizes = {.exact = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("nvvm.reqntid")};
    if (const auto most = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("nvvm.maxntid"))
      sizes.most = ThreadCount(most);
    return sizes;
  }

  void AllowBlockSize(mlir::Operation*, int64_t) const override {}

  LogicalResult CheckLowered(mlir::Operation* module) const override {
    const auto suits = [&](const std::string& chip) {
      const mlir::ScopedDiagnosticHandler silence(&session_.context, [](mlir::Diagnostic&) {});
      return succeeded(NVVMTargetAttr::get(&session_.context, machine.opt_level, machine.triple,
                                           chip, machine.features)
                           .verifyTarget(module));
    };
    if (suits(machine.chip)) return success();
    const std::string specific = machine.chip + "a";
    const bool helps = llvm::is_contained(NvidiaChips(), specific) && suits(specific);
    const mlir::ScopedDiagnosticHandler advice(&session_.context, [&](mlir::Diagnostic& error) {
      if (helps) error << "; use " << specific;
      return failure();
    });
    return llvm::cast<NVVMTargetAttr>(attribute).verifyTarget(module);
  }

  LogicalResult AdoptSettings(const llvm::Module& module, Locator&) override {
    machine.short_pointers = module.getDataLayout().getPointerSizeInBits(kSharedSpace) == 32;
    return success();
  }

  LogicalResult Configure(llvm::Module& module, Locator&) override {
    if (session_.options().flush_to_zero()) {
      module.setModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz", 1);
    }
    return success();
  }

  LogicalResult LinkVendorLibraries(llvm::Module& module, Locator& locator) override {
    for (const auto& [name, expected] : DriverFunctions()) {
      const llvm::Function* function = module.getFunction(name);
      if (function == nullptr || !function->isDeclaration() || function->use_empty()) continue;
      const std::string declared = Printed(*function->getFunctionType());
      if (AsBits(declared) != AsBits(expected)) {
        return mlir::emitError(locator.OfUse(*function))
               << "'" << name << "' is declared as '" << declared << "', and the driver's is '"
               << expected << "'";
      }
    }
    if (!Declares(module, "__nv_")) return success();
    if (failed(LinkVendorLibrary(session_, module, kLibdevice))) return failure();
    if (!session_.options().fast_math()) RoundSquareRoots(module);
    return success();
  }

  std::string FindFault(const llvm::GlobalValue& symbol) const override {
    return FindPtxFault(symbol);
  }

  llvm::Align AlignmentFor(const llvm::CallBase& call, uint64_t bytes) const override {
    return PtxAlignmentFor(call, bytes);
  }

  bool IsProvidedAtLoad(const llvm::GlobalValue& symbol) const override {
    return DriverFunctions().contains(symbol.getName()) || symbol.getName() == "__nvvm_reflect" ||
           symbol.getAddressSpace() == kSharedSpace || MakesRelocatable(flags_);
  }

  std::string GenerateCode(llvm::Module& module) override {
    generated_from = &module;
    LimitDebugInfo(module);
    if (!session_.options().unordered_atomics())
      KeepAtomicGuarantees(module, session_.workspace, machine);
    WidenOddIntegers(module);
    const bool flushes_halves =
        FlushesHalvesOnPurpose(module) || !session_.options().flush_to_zero();
    return KeepHalfDenormals(session_.workspace.NewGenerator(machine).Run(module), flushes_halves);
  }

  FailureOr<Object> Assemble(const std::string& assembly, Locator& locator) override {
    const size_t kernels = generated_from != nullptr ? KernelNames(*generated_from).size() : 0;
    // The cubin notes the number of threads, so that must not depend on the server.
    const bool threaded = kernels >= kMinKernelsForThreads && kernels <= kMaxKernelsForThreads &&
                          assembly.size() <= kMaxBytesForThreads;
    return AssembleWith(threaded ? "--split-compile=4" : nullptr, assembly, locator);
  }

  std::optional<llvm::StringSet<>> KernelsOfLikeObject(const std::string& bytes,
                                                       const std::string& original) const override {
    if (!IsSameKindOfElf(bytes, original, llvm::ELF::EF_CUDA_SM_MASK)) return std::nullopt;
    llvm::StringSet<> names;
    names.insert_range(CubinKernels(bytes));
    return names;
  }

  bool CanDivide(const llvm::Module& module, task::Piece& piece) const override {
    // Dynamic shared memory changes how much is reserved for the module's other kernels.
    if (llvm::any_of(module.globals(), [](const llvm::GlobalVariable& variable) {
          return variable.isDeclaration() && !variable.use_empty();
        }))
      return false;
    piece.set_target_attribute(Printed(NVVMTargetAttr::get(
        &session_.context, machine.opt_level, machine.triple, machine.chip, machine.features)));
    v1::Options& options = *piece.mutable_options();
    options.set_flush_to_zero(session_.options().flush_to_zero());
    options.set_unordered_atomics(session_.options().unordered_atomics());
    options.mutable_assembler_flags()->Add(flags_.begin(), flags_.end());
    // Only these are known to mean the same for pieces.
    return llvm::all_of(flags_that_change_code, [](llvm::StringRef flag) {
      return flag.contains("-maxrregcount=") || flag.contains("-fmad=");
    });
  }

  // This mode gives the code of a whole program, in an object that can still be linked.
  FailureOr<Object> AssemblePiece(const std::string& assembly, Locator& locator) override {
    return AssembleWith("-ewp", assembly, locator);
  }

  std::optional<Object> Link(std::vector<Object> pieces) override {
    Object linked = {LinkCubins(machine.chip, pieces)};
    for (const Object& piece : pieces) llvm::append_range(linked.kernels, piece.kernels);
    // From sm_100 on, the linker records a kernel's stack frame as empty.
    const bool loses_frames = ComputeCapability(machine.chip) >= 100 &&
                              llvm::any_of(linked.kernels, [](const v1::KernelReport& kernel) {
                                return kernel.stack_bytes() > 0;
                              });
    if (loses_frames || CubinKernels(linked.bytes).size() != linked.kernels.size())
      return std::nullopt;
    return linked;
  }

  FailureOr<std::string> Fatbin(const std::string& assembly, const std::string& object) override {
    return MakeFatbin(session_, machine.chip, assembly, object);
  }

 private:
  FailureOr<Object> AssembleWith(const char* extra_flag, const std::string& assembly,
                                 Locator& locator) {
    std::vector<std::string> flags = {"-arch", machine.chip, "--opt-level",
                                      std::to_string(machine.opt_level)};
    if (line_info_) flags.emplace_back("-lineinfo");
    llvm::append_range(flags, flags_);
    if (extra_flag != nullptr) flags.emplace_back(extra_flag);
    FailureOr<Object> object =
        AssemblePtx(session_, assembly, std::move(flags), generated_from, locator);
    if (failed(object)) return failure();
    for (const v1::KernelReport& kernel : object->kernels) {
      if (kernel.stack_bytes() <= kMaxStackBytes) continue;
      return mlir::emitError(locator.OfSymbol(kernel.name()))
             << "the stack of '" << kernel.name() << "' (" << kernel.stack_bytes()
             << ") exceeds limit (" << kMaxStackBytes << "), the bytes that " << label
             << " can give a thread";
    }
    return object;
  }

  // The assembler refuses DWARF sections in optimized code.
  void LimitDebugInfo(llvm::Module& module) {
    if (machine.opt_level == 0) return;
    const auto has = [&](llvm::DICompileUnit::DebugEmissionKind kind) {
      return llvm::any_of(module.debug_compile_units(), [&](llvm::DICompileUnit* unit) {
        return unit->getEmissionKind() == kind;
      });
    };
    if (has(llvm::DICompileUnit::FullDebug)) {
      mlir::emitWarning(session_.location)
          << "full debug information needs O=0 on NVIDIA chips; keeping only line information";
    } else if (!has(llvm::DICompileUnit::LineTablesOnly)) {
      return;
    }
    KeepOnlyLineDirectives(module);
    line_info_ = true;
  }

  Session& session_;
  std::vector<std::string> flags_;
  bool line_info_;
};

// The most that a block can opt in to, from the CUDA programming guide.
int64_t SharedKibibytes(unsigned capability) {
  if (capability < 80) return capability == 75 ? 64 : capability >= 70 ? 96 : 48;
  if (capability == 80 || capability == 87) return 163;
  return capability >= 90 && capability < 120 ? 227 : 99;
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
    if (feature.starts_with("+ptx") && feature.compare_numeric(DefaultFeatures()) > 0) {
      return mlir::emitError(location)
             << "feature '" << feature
             << "' asks for a newer PTX version than this server has; its newest is '"
             << DefaultFeatures() << "'";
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

FailureOr<std::vector<std::string>> CollectFlags(Session& session, NVVMTargetAttr target,
                                                 mlir::Location location) {
  const auto& requested = session.options().assembler_flags();
  std::vector<std::string> flags(requested.begin(), requested.end());
  if (target.hasCmdOptions()) {
    const mlir::Attribute value = target.getCmdOptions()->getValue();
    const auto list = llvm::dyn_cast<mlir::ArrayAttr>(value);
    for (const mlir::Attribute entry : list ? list.getValue() : llvm::ArrayRef(value)) {
      const auto text = llvm::dyn_cast<mlir::StringAttr>(entry);
      if (!text)
        return mlir::emitError(location) << "ptxas-cmd-options takes strings, not " << entry;
      flags.push_back(text.str());
    }
  }
  return CheckAssemblerFlags(flags, location);
}

}  // namespace

const VendorTraits kNvidia = {
    .name = "NVIDIA",
    .dialect = "nvvm",
    .high_level_dialect = "nvgpu",
    .intrinsic_prefix = "llvm.nvvm.",
    .kernel_convention = llvm::CallingConv::PTX_Kernel,
    .address_spaces = {0, 1, 3, 4, 5, 6, 7, 101},
    .syntax = Syntax::kPtx,
    .only_line_directives = true,
    .runs_older_code = true,
    .states_figures_from = v1::OBJECT,
    .assembly_extension = "ptx",
    .object_extension = "cubin",
    .fatbin_extension = "fatbin",
    .fatbin_holds_assembly = true,
    .describes_kernels_in_mlir = false,
    .trial = {"sm_90", "__nv_expf"},
};

const std::vector<std::string>& NvidiaChips() {
  static const auto* const chips = [] {
    auto* names = new std::vector<std::string>;
    for (const auto& chip : Tables().getAllProcessorDescriptions()) names->emplace_back(chip.Key);
    // The oldest last, since of equally near names the first is suggested.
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
  return NVVMTargetAttr::get(&session.context, 2, kTriple, chip, DefaultFeatures());
}

std::unique_ptr<Backend> MakeNvidiaBackend(Session& session, mlir::Attribute attribute,
                                           mlir::Location location) {
  const auto target = llvm::cast<NVVMTargetAttr>(attribute);
  if (failed(CheckChipAndFeatures(target, location))) return nullptr;
  auto flags = CollectFlags(session, target, location);
  auto libraries = FindLinkFiles(session, target.getLink(), location);
  if (failed(flags) || failed(libraries)) return nullptr;
  WarnOfUnknownFlags(target.getFlags(), {"fast", "ftz", "ptxas-cmd-options"}, location);
  const v1::Options& options = session.options();
  if (target.hasFastMath() && !options.fast_math()) {
    mlir::emitWarning(location) << "the flag `fast` has no effect, as in mlir-opt; use --fast-math";
  }
  if (target.hasFtz() && !options.flush_to_zero()) {
    mlir::emitWarning(location) << "the flag `ftz` has no effect, as in mlir-opt; use --ftz";
  }

  const int level = options.has_opt_level() ? static_cast<int>(options.opt_level()) : target.getO();
  auto backend = std::make_unique<NvidiaBackend>(session, *flags);
  llvm::copy_if(*flags, std::back_inserter(backend->flags_that_change_code), ChangesCode);
  backend->traits = &kNvidia;
  backend->label = target.getChip();
  backend->attribute = NVVMTargetAttr::get(
      &session.context, level, target.getTriple(), target.getChip(), target.getFeatures(),
      target.getFlags(), target.getLink(), target.getVerifyTarget());
  backend->machine = {target.getTriple().str(), target.getChip().str(), target.getFeatures().str(),
                      level};
  const unsigned capability = ComputeCapability(target.getChip());
  backend->limits = {.block = {kMaxBlockSize, kMaxBlockSize, 64},
                     .grid = {std::numeric_limits<int32_t>::max(), 65535, 65535},
                     .shared_bytes = SharedKibibytes(capability) << 10,
                     .has_clusters = capability >= 90};
  backend->lowering = MakeNvidiaLowering(*backend);
  backend->libraries = std::move(*libraries);
  return backend;
}

v1::Vendor DescribeNvidia(Workspace& workspace) {
  v1::Vendor vendor;
  vendor.set_name(kNvidia.name.str());
  vendor.set_tools(AssemblerVersion());
  if (vendor.tools().empty() || !workspace.libraries().Has(kLibdevice)) {
    vendor.set_missing(std::string(vendor.tools().empty() ? "nvPTXCompiler, nvJitLink and nvFatbin"
                                                          : "libdevice") +
                       " of CUDA 13" + kHowToGetToolkits);
  }
  for (const std::string& chip : NvidiaChips()) {
    if (AssemblerKnowsChip(chip)) vendor.add_chips(chip);
  }
  return vendor;
}

}  // namespace kiln
