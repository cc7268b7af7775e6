#include "server/compiler/passes/link.h"

#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"
#include "server/compiler/front/reader.h"
#include "server/compiler/passes/checks.h"

namespace kiln {
namespace {

LogicalResult Link(llvm::Module& module, std::unique_ptr<llvm::Module> library) {
  library->setDataLayout(module.getDataLayout());
  library->setTargetTriple(module.getTargetTriple());
  if (module.getTargetTriple().isAMDGCN()) {
    // They would end up in the object, and in its kernels' metadata.
    for (const char* name : {"opencl.ocl.version", "llvm.ident"}) {
      if (llvm::NamedMDNode* node = library->getNamedMetadata(name)) node->eraseFromParent();
    }
  }
  const auto internalize = [](llvm::Module& linked, const llvm::StringSet<>& imported) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue& value) {
      return !value.hasName() || !imported.contains(value.getName());
    });
  };
  return failure(llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded,
                                           internalize));
}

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

bool Declares(const llvm::Module& module, llvm::StringRef prefix) {
  return llvm::any_of(module.global_values(), [&](const llvm::GlobalValue& value) {
    return value.isDeclaration() && value.getName().starts_with(prefix);
  });
}

LogicalResult LinkUserLibraries(Session& session, llvm::Module& module, const Backend& backend,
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
        failed(Link(module, std::move(library)))) {
      return failure();
    }
  }
  if (files.empty()) return success();
  for (const llvm::Function& function : module) {
    // It would be compiled for that chip, into an object for this one.
    const llvm::StringRef chip = function.getFnAttribute("target-cpu").getValueAsString();
    if (module.getTargetTriple().isAMDGCN() && !chip.empty() && chip != backend.machine.chip) {
      return mlir::emitError(locator.OfUse(function))
             << "'" << function.getName() << "' comes from a library for " << chip
             << ", and the target is " << backend.label;
    }
  }
  return CheckModule(session, module, backend, locator);
}

LogicalResult LinkVendorLibrary(Session& session, llvm::Module& module, const std::string& name) {
  // A slice can number the kinds of metadata otherwise, which shows in IR though not in code.
  const v1::Emit format = ObjectFormat(session.options());
  const bool shows_ir = format == v1::EMIT_LLVM || format == v1::EMIT_BITCODE ||
                        llvm::any_of(session.job.policy().hooks(), [](const v1::Hook& hook) {
                          return hook.capture() || hook.stop();
                        });
  LibrarySlices& libraries = session.workspace.libraries();
  auto library =
      shows_ir ? libraries.OpenWhole(name, module.getContext()) : libraries.OpenFor(name, module);
  if (library) return Link(module, std::move(*library));
  return mlir::emitError(session.location)
         << "cannot use the device library " << name << ": " << llvm::toString(library.takeError());
}

}  // namespace kiln
