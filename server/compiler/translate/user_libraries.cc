#include "server/compiler/translate/user_libraries.h"

#include "server/compiler/ir/link.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/translate/checks.h"
#include "server/compiler/translate/data_layout.h"
#include "server/compiler/translate/repairs.h"
#include "common/ir_format.h"

namespace kiln {
namespace {

// Gives null after an error, which names the library and quotes nothing from it.
std::unique_ptr<llvm::Module> ReadLibrary(Session& session, const v1::File& file,
                                          const llvm::Module& user) {
  const auto error = [&] {
    return mlir::emitError(session.location) << "library '" << file.name() << "' ";
  };
  if (!file.content().empty() && !IsLlvmIr(file.content())) {
    error() << "is neither LLVM bitcode nor LLVM IR";
    return nullptr;
  }
  return ReadLlvm(session, file, user.getContext(), user.getDataLayoutStr());
}

}  // namespace

LogicalResult LinkUserLibraries(Session& session, llvm::Module& module, Backend& backend,
                                bool mixed_vendors, Locator& locator) {
  std::vector<const v1::File*> files;
  for (const v1::File& file : session.job.libraries()) files.push_back(&file);
  llvm::append_range(files, backend.libraries);
  for (const v1::File* file : files) {
    std::unique_ptr<llvm::Module> library = ReadLibrary(session, *file, module);
    if (library == nullptr) return failure();
    const llvm::Triple& triple = library->getTargetTriple();
    if (!triple.empty() && triple.getArch() != module.getTargetTriple().getArch()) {
      if (mixed_vendors && triple.isGPU() && !llvm::is_contained(backend.libraries, file)) continue;
      return mlir::emitError(session.location)
             << "library '" << file->name() << "' is for '" << triple.str()
             << "', and the target is '" << module.getTargetTriple().str() << "'";
    }
    if (failed(Verify(*library, mlir::FileLineColLoc::get(&session.context, file->name(), 0, 0))) ||
        failed(CheckDataLayout(*library, module.getDataLayout(), session.location,
                               "library '" + file->name() + "'")) ||
        failed(LinkLibrary(module, std::move(library)))) {
      return failure();
    }
  }
  if (files.empty()) return success();
  for (const llvm::Function& function : module) {
    // It would be compiled for that chip, into an object for this one.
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
