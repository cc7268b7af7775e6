#include "server/compiler/backend/nvidia/nvidia.h"

#include <re2/re2.h>

#include "common/ptxas_flags.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "server/compiler/backend/elf.h"
#include "server/compiler/backend/nvidia/atomics.h"
#include "server/compiler/backend/nvidia/cubin.h"
#include "server/compiler/backend/nvidia/log.h"
#include "server/compiler/backend/nvidia/lowering.h"
#include "server/compiler/backend/nvidia/repairs.h"
#include "server/compiler/backend/nvidia/targets.h"
#include "server/compiler/backend/nvidia/tools.h"
#include "server/compiler/backend/target_checks.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/ir/link.h"
#include "server/compiler/locate/line_tables.h"
#include "server/compiler/locate/ptx_syntax.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

using mlir::NVVM::NVVMTargetAttr;

constexpr uint64_t kMaxStackBytes = 512 << 10;
// With fewer kernels, the assembler's threads cost more than they save.
constexpr size_t kMinKernelsForThreads = 8;
// With threads, the assembler holds every kernel in memory at once, at over a megabyte each.
constexpr size_t kMaxKernelsForThreads = 400;
constexpr size_t kMaxBytesForThreads = size_t{4} << 20;
constexpr char kLibdevice[] = "libdevice.10.bc";

// The functions that the driver provides when it loads a cubin, with their types.
const llvm::StringMap<std::string>& DriverFunctions() {
  static const auto* const functions =
      new llvm::StringMap<std::string>{{"__assertfail", "void (ptr, ptr, i32, ptr, i64)"},
                                       {"free", "void (ptr)"},
                                       {"malloc", "ptr (i64)"},
                                       {"vprintf", "i32 (ptr, ptr)"}};
  return *functions;
}

// Returns a function's type as PTX sees it, where every pointer is a 64-bit integer.
std::string WithPointersAsI64(std::string type) {
  static const RE2 pointer(R"(ptr( addrspace\(\d+\))?)");
  RE2::GlobalReplace(&type, pointer, "i64");
  return type;
}

class NvidiaBackend : public Backend {
 public:
  NvidiaBackend(Session& session, std::vector<std::string> flags)
      : session_(session), flags_(std::move(flags)), line_info_(session.options().line_info()) {}

  std::string Describe() const override {
    return label + " with PTX version " + DescribePtxVersion(session_.workspace, machine);
  }

  BlockSizes DeclaredBlockSizes(mlir::Operation* kernel) const override {
    BlockSizes sizes = {.exact = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("nvvm.reqntid")};
    if (const auto most = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("nvvm.maxntid"))
      sizes.most = ThreadCount(most);
    return sizes;
  }

  void AllowBlockSize(mlir::Operation*, int64_t) const override {}

  LogicalResult CheckLowered(mlir::Operation* module) const override {
    const auto is_valid_for = [&](const std::string& chip) {
      const mlir::ScopedDiagnosticHandler silence(&session_.context, [](mlir::Diagnostic&) {});
      return succeeded(NVVMTargetAttr::get(&session_.context, machine.opt_level, machine.triple,
                                           chip, machine.features)
                           .verifyTarget(module));
    };
    if (is_valid_for(machine.chip)) return success();
    const std::string specific = machine.chip + "a";
    const bool helps = llvm::is_contained(NvidiaChips(), specific) && is_valid_for(specific);
    const mlir::ScopedDiagnosticHandler advice(&session_.context, [&](mlir::Diagnostic& error) {
      if (helps) error << "; use " << specific;
      return failure();
    });
    return llvm::cast<NVVMTargetAttr>(attribute).verifyTarget(module);
  }

  LogicalResult AdoptSettings(const llvm::Module& module, Locator& locator) override {
    machine.short_pointers = module.getDataLayout().getPointerSizeInBits(kSharedSpace) == 32;
    // An input in LLVM IR has no target attribute, so its PTX version comes from the features of
    // its functions.
    if (locator.llvm_input == nullptr || !session_.options().ptx_version().empty())
      return success();
    unsigned wanted = 0;
    for (const llvm::Function& function : module.getFunctionDefs()) {
      wanted = std::max(
          wanted, PtxVersionIn(function.getFnAttribute("target-features").getValueAsString()));
    }
    if (wanted != 0) machine.features = NearestPtxFeature(session_.workspace, machine.chip, wanted);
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
      if (WithPointersAsI64(declared) != WithPointersAsI64(expected)) {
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
    const size_t kernels = generated_from != nullptr
                               ? KernelNames(*generated_from).size()
                               : llvm::count_if(FindPtxFunctions(assembly),
                                                std::mem_fn(&Listing::Function::is_kernel));
    // The cubin records the number of threads, so that number must not depend on the server.
    const bool threaded = kernels >= kMinKernelsForThreads && kernels <= kMaxKernelsForThreads &&
                          assembly.size() <= kMaxBytesForThreads && HasOnlyPerKernelFlags();
    return AssembleWith(threaded ? "--split-compile=4" : nullptr, assembly, locator);
  }

  std::optional<llvm::StringSet<>> KernelsOfCompatibleObject(
      const std::string& bytes, const std::string& original) const override {
    if (!IsSameKindOfElf(bytes, original, llvm::ELF::EF_CUDA_SM_MASK)) return std::nullopt;
    llvm::StringSet<> names;
    for (const v1::KernelReport& kernel : ReadCubinKernels(bytes)) names.insert(kernel.name());
    return names;
  }

  bool CanDivide(const llvm::Module& module, task::Piece& piece) const override {
    // With a verbose flag the client gets the assembler's log, which must describe the whole
    // module.
    if (IsVerbose(flags_)) return false;
    // Dynamic shared memory changes how much is reserved for the module's other kernels.
    if (HasExternalVariables(module)) return false;
    piece.set_target_attribute(Printed(NVVMTargetAttr::get(
        &session_.context, machine.opt_level, machine.triple, machine.chip, machine.features)));
    v1::Options& options = *piece.mutable_options();
    options.set_flush_to_zero(session_.options().flush_to_zero());
    options.set_unordered_atomics(session_.options().unordered_atomics());
    options.mutable_assembler_flags()->Add(flags_.begin(), flags_.end());
    return HasOnlyPerKernelFlags();
  }

  // With -ewp, the assembler generates the same code as for a whole program, but in an object that
  // can still be linked.
  FailureOr<Object> CompilePiece(llvm::Module& module, Locator& locator) override {
    const std::string assembly = GenerateCode(module);
    if (failed(session_.Enter(Step::kAssemble))) return failure();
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
    if (loses_frames || ReadCubinKernels(linked.bytes).size() != linked.kernels.size())
      return std::nullopt;
    return linked;
  }

 private:
  // Only these flags are known to give a kernel the same code whether it is assembled with the
  // other kernels, separately, or on another thread. With -c, for example, threads change the code.
  bool HasOnlyPerKernelFlags() const {
    return llvm::all_of(flags_that_change_code, [](llvm::StringRef flag) {
      return flag.contains("-maxrregcount=") || flag.contains("-fmad=");
    });
  }

  FailureOr<Object> AssembleWith(const char* extra_flag, const std::string& assembly,
                                 Locator& locator) {
    std::vector<std::string> flags = {"-arch", machine.chip};
    if (!ChoosesOptLevel(flags_))
      flags.insert(flags.end(), {"--opt-level", std::to_string(machine.opt_level)});
    if (line_info_) flags.emplace_back("-lineinfo");
    llvm::append_range(flags, flags_);
    if (extra_flag != nullptr) flags.emplace_back(extra_flag);
    FailureOr<Object> object =
        AssemblePtx(session_, {assembly, generated_from, MakesRelocatable(flags_)}, flags, locator);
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

// Returns the most shared memory that a block can opt in to, according to the CUDA programming
// guide.
int64_t SharedKibibytes(unsigned capability) {
  if (capability < 80) return capability == 75 ? 64 : capability >= 70 ? 96 : 48;
  if (capability == 80 || capability == 87) return 163;
  return capability >= 90 && capability < 120 ? 227 : 99;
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
  absl::StatusOr<std::vector<std::string>> checked = CheckAssemblerFlags(flags);
  if (!checked.ok()) return mlir::emitError(location) << std::string(checked.status().message());
  return *std::move(checked);
}

// Builds a fatbin with all the cubins and the PTX of the newest chip. Later chips can compile that
// PTX, unless its target has a suffix such as "a". In that case the fatbin also gets the newest PTX
// whose target has no suffix.
FailureOr<std::string> BundleCubins(Session& session, const BundleParts& parts) {
  std::vector<FatbinEntry> entries;
  FatbinEntry newest;
  FatbinEntry newest_portable;
  for (const task::BundlePart& part : parts) {
    entries.push_back({part.target(), &part.object()});
    const FatbinEntry ptx = {ChipOfPtx(part.assembly()), &part.assembly(), /*is_ptx=*/true};
    const llvm::StringRef chip = ptx.chip;
    if (chip.compare_numeric(newest.chip) > 0) newest = ptx;
    if (chip.compare_numeric(newest_portable.chip) > 0 && llvm::isDigit(chip.back()))
      newest_portable = ptx;
  }
  if (newest_portable.code != nullptr) entries.push_back(newest_portable);
  if (newest.chip != newest_portable.chip) entries.push_back(newest);
  return MakeFatbin(session, entries);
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
    .bundle_extension = "fatbin",
    .bundle_holds_assembly = true,
    .make_bundle = BundleCubins,
    .describes_kernels_in_mlir = false,
    .trial = {"sm_90", "__nv_expf"},
};

std::unique_ptr<Backend> MakeNvidiaBackend(Session& session, mlir::Attribute attribute,
                                           mlir::Location location) {
  const NVVMTargetAttr target =
      SettleNvidiaTarget(session, llvm::cast<NVVMTargetAttr>(attribute), location);
  if (!target) return nullptr;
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
  vendor.set_assembler_release(AssemblerRelease());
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
