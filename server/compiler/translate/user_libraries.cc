#include "server/compiler/translate/user_libraries.h"

#include "common/ir_format.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "server/compiler/ir/kernels.h"
#include "server/compiler/ir/link.h"
#include "server/compiler/ir/llvm_passes.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/runtime/serialize.h"
#include "server/compiler/translate/checks.h"
#include "server/compiler/translate/data_layout.h"
#include "server/compiler/translate/repairs.h"

namespace kiln {
namespace {

// Returns the library as verified bitcode, or null after an error. A file that is not LLVM IR is
// not quoted in the error.
const std::string* CheckLibrary(Session& session, const v1::File& file, const llvm::Module& user) {
  UserLibraries& known = session.workspace.user_libraries();
  if (const std::string* bitcode = known.Find(file.content(), user.getDataLayoutStr()))
    return bitcode;
  if (!file.content().empty() && !IsLlvmIr(file.content())) {
    mlir::emitError(session.location)
        << "library '" << file.name() << "' is neither LLVM bitcode nor LLVM IR";
    return nullptr;
  }
  // Use a separate context, so that the unit's context is the same whether or not the library was
  // cached.
  llvm::LLVMContext context;
  bool quiet = true;
  NoteDiagnostics(context, quiet);
  const std::unique_ptr<llvm::Module> library =
      ReadLlvm(session, file, context, user.getDataLayoutStr());
  if (library == nullptr ||
      failed(Verify(*library, mlir::FileLineColLoc::get(&session.context, file.name(), 0, 0))))
    return nullptr;
  // Skip the layout check for a library of another architecture, which the caller skips or rejects
  // anyway.
  const bool may_be_linked =
      library->getTargetTriple().empty() ||
      library->getTargetTriple().getArch() == user.getTargetTriple().getArch();
  if (may_be_linked && failed(CheckDataLayout(*library, user.getDataLayout(), session.location,
                                              "library '" + file.name() + "'")))
    return nullptr;
  return &known.Add(file.content(), user.getDataLayoutStr(),
                    ToBitcode(*library, /*for_reloading=*/true));
}

}  // namespace

LogicalResult LinkUserLibraries(Session& session, llvm::Module& module, Backend& backend,
                                bool mixed_vendors, Locator& locator) {
  std::vector<const v1::File*> files;
  for (const v1::File& file : session.job.libraries()) files.push_back(&file);
  llvm::append_range(files, backend.libraries);
  for (const v1::File* file : files) {
    const std::string* bitcode = CheckLibrary(session, *file, module);
    if (bitcode == nullptr) return failure();
    std::unique_ptr<llvm::Module> library =
        llvm::cantFail(llvm::getLazyBitcodeModule({*bitcode, file->name()}, module.getContext()));
    const llvm::Triple& triple = library->getTargetTriple();
    if (!triple.empty() && triple.getArch() != module.getTargetTriple().getArch()) {
      if (mixed_vendors && triple.isGPU() && !llvm::is_contained(backend.libraries, file)) continue;
      return mlir::emitError(session.location)
             << "library '" << file->name() << "' is for '" << triple.str()
             << "', and the target is '" << module.getTargetTriple().str() << "'";
    }
    const std::vector<std::string> kernels = KernelNames(*library);
    if (failed(LinkLibrary(module, std::move(library), backend.traits->library_metadata_to_drop)))
      return failure();
    const auto lost = llvm::find_if(
        kernels, [&](const std::string& name) { return module.getFunction(name) == nullptr; });
    if (lost != kernels.end()) {
      mlir::emitWarning(session.location) << "kernel '" << *lost << "' of library '" << file->name()
                                          << "' is left out, since a library gives only what the "
                                             "input calls; compile it as an input of its own";
    }
  }
  if (files.empty()) return success();
  for (const llvm::Function& function : module) {
    // A function for another chip would be compiled for that chip, and end up in this chip's
    // object.
    const llvm::StringRef chip = function.getFnAttribute("target-cpu").getValueAsString();
    if (!backend.traits->runs_older_code && !chip.empty() && chip != backend.machine.chip) {
      return mlir::emitError(locator.OfUse(function))
             << "'" << function.getName() << "' comes from a library for " << chip
             << ", and the target is " << backend.label;
    }
  }
  MakeDynamicSharedExternal(module);
  return failure(failed(backend.AdoptSettings(module, locator)) ||
                 failed(backend.Configure(module, locator)) ||
                 failed(CheckModule(session, module, backend, locator)));
}

}  // namespace kiln
