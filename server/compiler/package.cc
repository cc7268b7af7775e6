#include "server/compiler/package.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "server/compiler/backend/foreign.h"
#include "server/compiler/ir/device_modules.h"
#include "server/compiler/ir/pass_lists.h"
#include "server/compiler/ir/reader.h"
#include "server/compiler/runtime/serialize.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

constexpr llvm::StringLiteral kObjectAttribute = "kiln.object";

mlir::OpPrintingFlags PrintingFlags(const v1::MlirOptions& options) {
  mlir::OpPrintingFlags flags;
  flags.assumeVerified()
      .enableDebugInfo(options.print_locations(), options.pretty_debuginfo())
      .printGenericOpForm(options.print_generic())
      .useLocalScope(options.print_local_scope())
      .printUniqueSSAIDs(options.print_unique_ssa_ids())
      .printValueUsers(options.print_value_users())
      .printNameLocAsPrefix(options.use_nameloc_as_prefix());
  if (options.has_elide_elementsattrs_if_larger()) {
    flags.elideLargeElementsAttrs(options.elide_elementsattrs_if_larger());
  }
  if (options.has_elide_resource_strings_if_larger()) {
    flags.elideLargeResourceString(options.elide_resource_strings_if_larger());
  }
  if (options.has_print_elementsattrs_with_hex_if_larger()) {
    flags.printLargeElementsAttrWithHex(options.print_elementsattrs_with_hex_if_larger());
  }
  return flags;
}

std::string Print(mlir::ModuleOp root, const v1::MlirOptions& options,
                  mlir::FallbackAsmResourceMap& resources) {
  mlir::AsmState state(root, PrintingFlags(options), /*locationMap=*/nullptr, &resources);
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream.SetBuffered();
  root->print(stream, state);
  stream << '\n';
  stream.flush();
  return text;
}

// A kernel takes a TMA descriptor as a pointer. convert-nvgpu-to-nvvm makes the descriptor one, but
// leaves it cast to its old type for a launch, which gpu-to-llvm then refuses. These casts cancel
// those.
void PassDescriptorsAsPointers(mlir::ModuleOp root) {
  root.getContext()->loadDialect<mlir::LLVM::LLVMDialect>();
  root.walk([](gpu::LaunchFuncOp launch) {
    mlir::OpBuilder builder(launch);
    for (mlir::OpOperand& operand : launch.getKernelOperandsMutable()) {
      if (!llvm::isa<mlir::nvgpu::TensorMapDescriptorType>(operand.get().getType())) continue;
      auto cast = mlir::UnrealizedConversionCastOp::create(
          builder, launch.getLoc(), builder.getType<mlir::LLVM::LLVMPointerType>(), operand.get());
      operand.set(cast.getResult(0));
    }
  });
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
  if (llvm::StringRef(options.pass_pipeline()).contains("convert-nvgpu-to-nvvm")) {
    PassDescriptorsAsPointers(root);
  }
  if (!options.pass_pipeline().empty() && failed(RunMlirPipeline(options.pass_pipeline(), root))) {
    return failure();
  }
  v1::Output& output = *session.result().add_outputs();
  output.set_extension(options.bytecode() ? "mlirbc" : "mlir");
  output.set_data(options.bytecode() ? ToBytecode(root, &resources)
                                     : Print(root, options, resources));
  return success();
}

}  // namespace kiln
