#include "server/compiler/package.h"

#include "server/compiler/backend/foreign.h"
#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

constexpr llvm::StringLiteral kObjectAttribute = "kiln.object";

std::string Print(mlir::ModuleOp root, const v1::MlirOptions& options,
                  mlir::FallbackAsmResourceMap& resources) {
  mlir::OpPrintingFlags flags;
  flags.assumeVerified().enableDebugInfo(options.print_locations());
  flags.printGenericOpForm(options.print_generic());
  mlir::AsmState state(root, flags, /*locationMap=*/nullptr, &resources);
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream.SetBuffered();
  root->print(stream, state);
  stream << '\n';
  stream.flush();
  return text;
}

}  // namespace

std::string WrapObject(Session& session, gpu::GPUModuleOp module, mlir::Attribute target,
                       llvm::StringRef object) {
  const mlir::OwningOpRef<mlir::ModuleOp> holder =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&session.context));
  if (!module) {
    // LLVM IR has no functions for upstream to describe.
    session.context.loadDialect<gpu::GPUDialect>();
    mlir::OpBuilder builder = mlir::OpBuilder::atBlockEnd(holder.get().getBody());
    module = gpu::GPUModuleOp::create(builder, builder.getUnknownLoc(), "module");
  }
  holder.get()->setAttr(kObjectAttribute,
                        llvm::cast<gpu::TargetAttrInterface>(target).createObject(
                            module, llvm::SmallVector<char, 0>(object.begin(), object.end()),
                            UpstreamOptions(session.options())));
  return ToBytecode(*holder);
}

LogicalResult RunPackage(Session& session, const task::Package& package) {
  if (failed(session.Enter(Step::kPackage))) return failure();
  mlir::FallbackAsmResourceMap resources;
  mlir::ModuleOp root = ReadOwnBytecode(session, package.host(), &resources);
  if (!root) return failure();
  int next = 0;
  for (gpu::GPUModuleOp module : DeviceModules(root)) {
    llvm::SmallVector<mlir::Attribute> objects;
    while (objects.size() < module.getTargetsAttr().size()) {
      const mlir::ModuleOp holder = ReadOwnBytecode(session, package.objects(next++));
      if (!holder) return failure();
      objects.push_back(holder->getAttr(kObjectAttribute));
    }
    mlir::OpBuilder builder(module);
    gpu::BinaryOp::create(builder, module.getLoc(), module.getName(),
                          module.getOffloadingHandlerAttr(), builder.getArrayAttr(objects));
    module.erase();
  }
  const v1::MlirOptions& options = session.options().mlir();
  v1::Output& output = *session.result().add_outputs();
  output.set_extension(options.bytecode() ? "mlirbc" : "mlir");
  output.set_data(options.bytecode() ? ToBytecode(root, &resources)
                                     : Print(root, options, resources));
  return success();
}

}  // namespace kiln
