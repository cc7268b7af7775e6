#include "server/compiler/backend/amd/libraries.h"

#include "llvm/IR/Constants.h"
#include "server/compiler/backend/amd/amd.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/ir/link.h"
#include "server/compiler/ir/llvm_passes.h"

namespace kiln {
namespace {

constexpr char kIsaVersion[] = "__oclc_ISA_version";

void DefineControl(llvm::Module& module, llvm::StringRef name, uint64_t value, unsigned bits) {
  llvm::IntegerType* type = llvm::IntegerType::get(module.getContext(), bits);
  llvm::GlobalVariable* control = module.getNamedGlobal(name);
  if (control == nullptr) {
    control =
        new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::ExternalLinkage, nullptr,
                                 name, nullptr, llvm::GlobalValue::NotThreadLocal, kConstantSpace);
  }
  if (!control->isDeclaration() || control->getValueType() != type) return;
  control->setInitializer(llvm::ConstantInt::get(type, value));
  control->setConstant(true);
  control->setLinkage(llvm::GlobalValue::LinkOnceODRLinkage);
  control->setVisibility(llvm::GlobalValue::ProtectedVisibility);
  control->setAlignment(llvm::Align(bits / 8));
  control->setUnnamedAddr(llvm::GlobalValue::UnnamedAddr::Local);
}

// Reads ROCm's number for the chip from the device libraries. The numbers follow no single formula,
// and the one that mlir-opt uses is wrong.
FailureOr<uint64_t> IsaVersion(Session& session, llvm::StringRef chip,
                               llvm::function_ref<mlir::Location()> place) {
  const std::string name = ("oclc_isa_version_" + chip.drop_front(3) + ".bc").str();
  llvm::LLVMContext context;
  const auto library =
      llvm::expectedToOptional(session.workspace.libraries().OpenWhole(name, context));
  const llvm::GlobalVariable* version = library ? (*library)->getNamedGlobal(kIsaVersion) : nullptr;
  if (version == nullptr || !version->hasInitializer()) {
    return mlir::emitError(place())
           << "the code needs the ROCm device libraries, and this server has none for " << chip
           << " (" << name << "); see `kiln targets`";
  }
  return version->getInitializer()->getUniqueInteger().getZExtValue();
}

// Turns OpenCL's printf into writes to its buffer. LLVM would do so only after
// linking, too late to bring in the function that finds the buffer.
void BindOpenClPrintf(Session& session, llvm::Module& module, const MachineSpec& machine,
                      Locator& locator) {
  const llvm::Function* printf = module.getFunction("printf");
  if (printf == nullptr || !printf->isDeclaration() || printf->arg_empty() || printf->use_empty())
    return;
  const auto* format = llvm::dyn_cast<llvm::PointerType>(printf->getArg(0)->getType());
  if (format == nullptr || format->getAddressSpace() != kConstantSpace) {
    mlir::emitError(locator.OfUse(*printf))
        << "undefined function 'printf': AMD chips have no C library; use gpu.printf";
    return;
  }
  llvm::cantFail(
      RunPasses("amdgpu-printf-runtime-binding", &module, &session.workspace.NewMachine(machine)));
}

}  // namespace

LogicalResult LinkAmdLibraries(Session& session, llvm::Module& module, const AmdControls& controls,
                               const MachineSpec& machine, Locator& locator) {
  BindOpenClPrintf(session, module, machine, locator);
  if (session.has_errors()) return failure();
  const auto link = [&](const char* name) {
    return LinkVendorLibrary(session, module, name, kAmd.library_metadata_to_drop);
  };
  const bool prints = Declares(module, "__printf_alloc");
  // OpenCL's built-in functions go first, because they call into the other libraries.
  const bool is_opencl = prints || module.getNamedMetadata("opencl.ocl.version") != nullptr;
  if (is_opencl && Declares(module, "_Z") && failed(link("opencl.bc"))) return failure();
  const bool ocml = Declares(module, "__ocml_");
  if (!prints && !ocml && !Declares(module, "__ockl_") && !Declares(module, "__oclc_")) {
    return success();
  }

  // Define the controls in upstream's order, even if they are unused, because at O0 they affect the
  // object's layout.
  if (ocml) {
    DefineControl(module, "__oclc_finite_only_opt", controls.finite_only, 8);
    DefineControl(module, "__oclc_daz_opt", controls.flush_denormals, 8);
    DefineControl(module, "__oclc_correctly_rounded_sqrt32", controls.correct_sqrt, 8);
    DefineControl(module, "__oclc_unsafe_math_opt", controls.unsafe_math, 8);
  }
  DefineControl(module, "__oclc_wavefrontsize64", controls.wave64, 8);
  if (const llvm::GlobalVariable* own = module.getNamedGlobal(kIsaVersion);
      own == nullptr || own->isDeclaration()) {
    const FailureOr<uint64_t> version = IsaVersion(session, machine.chip, [&] {
      const auto used = llvm::find_if(module, [](const llvm::Function& function) {
        return function.getName().starts_with("__oc");
      });
      return used == module.end() ? session.location : locator.OfUse(*used);
    });
    if (failed(version)) return failure();
    DefineControl(module, kIsaVersion, *version, 32);
  }
  DefineControl(module, "__oclc_ABI_version", controls.abi, 32);

  if (ocml && failed(link("ocml.bc"))) return failure();
  if ((prints || Declares(module, "__ockl_")) && failed(link("ockl.bc"))) return failure();
  if (Declares(module, "__oclc_wavefrontsize_log2")) {
    DefineControl(module, "__oclc_wavefrontsize_log2", controls.wave64 ? 6 : 5, 32);
  }
  return success();
}

}  // namespace kiln
