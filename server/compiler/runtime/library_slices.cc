#include "server/compiler/runtime/library_slices.h"

#include <vector>

#include "llvm/ADT/SetVector.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {
namespace {

llvm::Expected<std::unique_ptr<llvm::Module>> Open(const std::string& bitcode,
                                                   const std::string& name,
                                                   llvm::LLVMContext& context) {
  return llvm::getLazyBitcodeModule({bitcode, name}, context);
}

// Reads `roots` and all that they use, and erases the rest of `library`.
llvm::Error KeepOnly(llvm::Module& library, const llvm::StringSet<>& roots) {
  llvm::SetVector<llvm::Constant*> kept;
  for (llvm::GlobalValue& global : library.global_values()) {
    if (roots.contains(global.getName()) || global.hasAppendingLinkage()) kept.insert(&global);
  }
  const auto keep_operands = [&](llvm::User& user) {
    for (llvm::Value* operand : user.operands()) {
      if (auto* constant = llvm::dyn_cast_or_null<llvm::Constant>(operand)) kept.insert(constant);
    }
  };
  // NOLINTNEXTLINE(modernize-loop-convert): `kept` grows.
  for (size_t i = 0; i < kept.size(); ++i) {
    keep_operands(*kept[i]);
    auto* function = llvm::dyn_cast<llvm::Function>(kept[i]);
    if (function == nullptr) continue;
    if (llvm::Error error = function->materialize()) return error;
    for (llvm::Instruction& instruction : llvm::instructions(*function)) keep_operands(instruction);
  }
  // Only delete the bodies for now, because the bitcode reader holds pointers to the functions
  // until it has finished.
  for (llvm::Function& function : library) {
    if (!kept.contains(&function) && !function.isDeclaration()) function.deleteBody();
  }
  if (llvm::Error error = library.materializeAll()) return error;

  // Keep the declarations of variables, because they affect the order of the variables in the
  // linked module.
  std::vector<llvm::GlobalValue*> unused;
  for (llvm::GlobalValue& global : library.global_values()) {
    const bool stays =
        global.isDeclaration() && (llvm::isa<llvm::GlobalVariable>(global) ||
                                   (global.getName().starts_with("llvm.") && !global.use_empty()));
    if (!stays && !kept.contains(&global)) unused.push_back(&global);
  }
  for (llvm::GlobalValue* global : unused) {
    global->replaceAllUsesWith(llvm::PoisonValue::get(global->getType()));
    global->eraseFromParent();
  }
  return llvm::Error::success();
}

}  // namespace

LibrarySlices::LibrarySlices(const task::DeviceLibraries& libraries) {
  for (const v1::File& file : libraries.files()) libraries_[file.name()].whole = &file.content();
}

llvm::Expected<std::unique_ptr<llvm::Module>> LibrarySlices::OpenWhole(const std::string& name,
                                                                       llvm::LLVMContext& context) {
  if (!Has(name)) return llvm::createStringError("this server lacks it; see `kiln targets`");
  return Open(*libraries_[name].whole, name, context);
}

llvm::Expected<std::unique_ptr<llvm::Module>> LibrarySlices::OpenFor(const std::string& name,
                                                                     const llvm::Module& user) {
  if (!Has(name)) return OpenWhole(name, user.getContext());
  Library& library = libraries_[name];
  const auto note_wanted = [&] {
    for (const llvm::GlobalValue& global : user.global_values()) {
      if (library.defined.contains(global.getName()) &&
          library.wanted.insert(global.getName()).second) {
        library.slice.clear();
      }
    }
  };
  note_wanted();
  if (!library.slice.empty()) return Open(library.slice, name, user.getContext());

  auto whole = OpenWhole(name, user.getContext());
  if (whole && library.defined.empty()) {
    for (const llvm::GlobalValue& global : (*whole)->global_values()) {
      if (!global.isDeclaration()) library.defined.insert(global.getName());
    }
    note_wanted();
  }
  return whole;
}

void LibrarySlices::Refresh() {
  for (auto& [name, library] : libraries_) {
    if (library.wanted.empty() || !library.slice.empty()) continue;
    llvm::LLVMContext context;
    auto module = Open(*library.whole, name, context);
    // A damaged library gets no slice. It is opened whole each time, which reports the damage.
    if (llvm::errorToBool(module ? KeepOnly(**module, library.wanted) : module.takeError())) {
      library.wanted.clear();
      continue;
    }
    library.slice = ToBitcode(**module, /*for_reloading=*/true);
  }
}

}  // namespace kiln
