#include "server/compiler/ir/link.h"

#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace kiln {

LogicalResult LinkLibrary(llvm::Module& module, std::unique_ptr<llvm::Module> library,
                          llvm::ArrayRef<const char*> dropped) {
  library->setDataLayout(module.getDataLayout());
  library->setTargetTriple(module.getTargetTriple());
  for (const char* name : dropped) {
    if (llvm::NamedMDNode* node = library->getNamedMetadata(name)) node->eraseFromParent();
  }
  const auto internalize = [](llvm::Module& linked, const llvm::StringSet<>& imported) {
    llvm::internalizeModule(linked, [&](const llvm::GlobalValue& value) {
      return !value.hasName() || !imported.contains(value.getName());
    });
  };
  return failure(llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded,
                                           internalize));
}

bool Declares(const llvm::Module& module, llvm::StringRef prefix) {
  return llvm::any_of(module.global_values(), [&](const llvm::GlobalValue& value) {
    return value.isDeclaration() && value.getName().starts_with(prefix);
  });
}

LogicalResult LinkVendorLibrary(Session& session, llvm::Module& module, const std::string& name,
                                llvm::ArrayRef<const char*> dropped) {
  // Use the whole library if the client will see IR. A slice can number the metadata kinds
  // differently, which changes the IR but not the machine code.
  const v1::Emit format = ObjectFormat(session.options());
  const bool shows_ir = format == v1::EMIT_LLVM || format == v1::EMIT_BITCODE ||
                        llvm::any_of(session.job.policy().hooks(), [](const v1::Hook& hook) {
                          return hook.capture() || hook.stop();
                        });
  LibrarySlices& libraries = session.workspace.libraries();
  auto library =
      shows_ir ? libraries.OpenWhole(name, module.getContext()) : libraries.OpenFor(name, module);
  if (!library) {
    return mlir::emitError(session.location) << "cannot use the device library " << name << ": "
                                             << llvm::toString(library.takeError());
  }
  if (failed(LinkLibrary(module, std::move(*library), dropped))) return failure();
  // Linking a slice always registers this metadata kind. Register it here too, so that a piece has
  // the same cache key whether a slice or the whole library was linked.
  if (!shows_ir) module.getContext().getMDKindID("heapallocsite");
  return success();
}

}  // namespace kiln
