#include "server/compiler/policy/stage_io.h"

#include "llvm/IR/AssemblyAnnotationWriter.h"
#include "llvm/Support/FormattedStream.h"
#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/lower/lower.h"
#include "server/compiler/runtime/names.h"
#include "server/compiler/translate/translate.h"

namespace kiln {
namespace {

std::string Print(mlir::Operation& module, bool with_locations,
                  mlir::AsmState::LocationMap* lines) {
  mlir::OpPrintingFlags flags;
  flags.assumeVerified().useLocalScope().enableDebugInfo(with_locations);
  mlir::AsmState state(&module, flags, lines);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, state);
  return text + "\n";
}

// Finds the last instruction that starts at or before an offset into the printed module.
class InstructionFinder : public llvm::AssemblyAnnotationWriter {
 public:
  explicit InstructionFinder(size_t offset) : offset_(offset) {}

  void emitInstructionAnnot(const llvm::Instruction* instruction,
                            llvm::formatted_raw_ostream& stream) override {
    if (stream.tell() <= offset_) found = instruction;
  }

  const llvm::Instruction* found = nullptr;

 private:
  size_t offset_;
};

}  // namespace

std::string PrintStage(mlir::Operation& module, bool with_locations) {
  return Print(module, with_locations, nullptr);
}

std::string PrintStage(const llvm::Module& module) { return Printed(module); }

mlir::Location LocateInText(mlir::Operation& module, const std::string& text, size_t offset) {
  mlir::AsmState::LocationMap lines;
  Print(module, /*with_locations=*/false, &lines);
  const size_t line = llvm::StringRef(text).take_front(offset).count('\n') + 1;
  for (const auto& [op, position] : lines) {
    if (position.first == line && PositionOf(op->getLoc())) return op->getLoc();
  }
  return module.getLoc();
}

mlir::Location LocateInText(const llvm::Module& module, const std::string& text, size_t offset,
                            Locator& locator) {
  const Listing listing(text, Syntax::kLlvm);
  const Listing::Function* function = listing.At(text.data() + offset);
  if (function == nullptr) return locator.OfSymbol("");
  InstructionFinder finder(offset);
  std::string discarded;
  llvm::raw_string_ostream stream(discarded);
  module.print(stream, &finder);
  if (finder.found != nullptr &&
      finder.found->getFunction()->getName() == llvm::StringRef(function->name)) {
    return locator.Of(*finder.found);
  }
  return locator.OfSymbol(function->name);
}

LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           mlir::Operation& module, Locator& locator) {
  mlir::ModuleOp root = ReadMlir(session, file);
  if (!root || failed(VerifyMlir(root))) return failure();
  NormalizeDeviceModules(root, /*plain_is_device=*/true);
  std::vector<mlir::gpu::GPUModuleOp> modules = DeviceModules(root);
  if (modules.size() != 1) {
    return mlir::emitError(session.location) << file.name() << " must be one device module";
  }
  // Swapped, not freed: diagnostics may still look up the old functions.
  mlir::Region old;
  old.takeBody(module.getRegion(0));
  module.getRegion(0).takeBody(modules[0].getBodyRegion());
  modules[0].getBodyRegion().takeBody(old);
  module.setDiscardableAttrs(modules[0]->getDiscardableAttrDictionary());
  return Lower(session, llvm::cast<mlir::gpu::GPUModuleOp>(module), backend, locator);
}

LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           llvm::Module& module, Locator& locator) {
  const std::unique_ptr<llvm::Module> replacement =
      ReadLlvm(session, file, module.getContext(), module.getDataLayoutStr());
  if (replacement == nullptr) return failure();
  module = std::move(*replacement);
  return Retarget(session, module, backend, /*checks_layout=*/true, locator);
}

}  // namespace kiln
