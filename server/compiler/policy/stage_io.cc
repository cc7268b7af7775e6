#include "server/compiler/policy/stage_io.h"

#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/lower/lower.h"
#include "server/compiler/runtime/names.h"
#include "server/compiler/translate/translate.h"

namespace kiln {

std::string PrintStage(mlir::Operation& module, bool with_locations,
                       mlir::AsmState::LocationMap* places) {
  mlir::OpPrintingFlags flags;
  flags.assumeVerified().useLocalScope().enableDebugInfo(with_locations);
  mlir::AsmState state(&module, flags, places);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, state);
  return text + "\n";
}

std::string PrintStage(const llvm::Module& module, bool) { return Printed(module); }

v1::Output NewOutput(const Session& session, const Backend& backend, v1::Stage stage,
                     std::string data) {
  v1::Output output;
  output.set_module(session.module_name);
  output.set_target(session.target_name);
  output.set_data(std::move(data));
  output.set_extension(stage == v1::MLIR        ? "mlir"
                       : stage <= v1::OPTIMIZED ? "ll"
                       : stage == v1::ISA       ? backend.traits->assembly_extension
                                                : backend.traits->object_extension);
  return output;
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
  // Swap the bodies instead of freeing the old one, because diagnostics may still look up the old
  // functions.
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

LogicalResult ReplaceStage(Session&, const v1::File& file, Backend& backend, std::string& assembly,
                           Locator&) {
  assembly = file.content();
  backend.generated_from = nullptr;
  return success();
}

LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend, Object& object,
                           Locator&) {
  const auto error = [&] {
    return mlir::emitError(session.location)
           << "what the hook gave in place of the " << backend.traits->object_extension << " ";
  };
  const std::optional<llvm::StringSet<>> kernels =
      backend.KernelsOfCompatibleObject(file.content(), object.bytes);
  if (!kernels)
    return error() << "(" << file.content().size() << " bytes) is no object for " << backend.label
                   << "; a hook that only checks must print nothing";
  for (const v1::KernelReport& kernel : object.kernels) {
    if (!kernels->contains(kernel.name()))
      return error() << "lacks the kernel '" << kernel.name() << "'";
  }
  object = {file.content()};
  return success();
}

}  // namespace kiln
