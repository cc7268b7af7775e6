#include "server/compiler/package.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "server/compiler/backend/backend.h"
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

// A kernel takes a TMA descriptor as a pointer. convert-nvgpu-to-nvvm converts the descriptor to a
// pointer, but casts it back to its old type where a launch uses it, and gpu-to-llvm then rejects
// the launch. This adds the opposite cast, so that the two cancel out.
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

FailureOr<std::string> MakeBundle(Session& session, const task::Bundle& bundle) {
  session.module_name = bundle.module();
  FailureOr<std::string> bytes =
      VendorOfDialect(bundle.dialect())->make_bundle(session, bundle.parts());
  session.module_name.clear();
  return bytes;
}

LogicalResult DeliverBundle(Session& session, const task::Bundle& bundle) {
  FailureOr<std::string> bytes = MakeBundle(session, bundle);
  if (failed(bytes)) return failure();
  v1::Output& output = *session.result().add_outputs();
  output.set_data(std::move(*bytes));
  output.set_index(bundle.units(0));
  output.set_module(bundle.module());
  output.set_extension(VendorOfDialect(bundle.dialect())->bundle_extension);
  for (const task::BundlePart& part : bundle.parts()) {
    output.mutable_target()->append(output.target().empty() ? "" : ",").append(part.target());
    for (const v1::KernelReport& kernel : part.kernels())
      (*output.add_kernels() = kernel).set_target(part.target());
  }
  return success();
}

// Returns the gpu.object of each unit. For a bundle, the whole bundle is stored in the gpu.object
// of its first unit.
FailureOr<std::vector<mlir::Attribute>> ReadObjects(Session& session,
                                                    const task::Package& package) {
  std::vector<mlir::Attribute> objects;
  for (const std::string& wrapped : package.objects()) {
    const mlir::ModuleOp holder = ReadOwnBytecode(session, wrapped);
    if (!holder) return failure();
    objects.push_back(holder->getAttr(kObjectAttribute));
  }
  for (const task::Bundle& bundle : package.bundles()) {
    const FailureOr<std::string> bytes = MakeBundle(session, bundle);
    if (failed(bytes)) return failure();
    const auto first = llvm::cast<gpu::ObjectAttr>(objects[bundle.units(0)]);
    objects[bundle.units(0)] = gpu::ObjectAttr::get(first.getTarget(), first.getFormat(),
                                                    mlir::StringAttr::get(&session.context, *bytes),
                                                    first.getProperties(), first.getKernels());
  }
  return objects;
}

}  // namespace

std::string WrapObject(Session& session, gpu::GPUModuleOp module, mlir::Attribute target,
                       llvm::StringRef object) {
  const mlir::OwningOpRef<mlir::ModuleOp> holder =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&session.context));
  if (!module) {
    // Input in LLVM IR has no gpu.module, so upstream gets an empty one to describe.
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
  if (session.options().emit() == v1::EMIT_BUNDLE) {
    return success(llvm::all_of(package.bundles(), [&](const task::Bundle& bundle) {
      return succeeded(DeliverBundle(session, bundle));
    }));
  }
  mlir::FallbackAsmResourceMap resources;
  mlir::ModuleOp root = ReadOwnBytecode(session, package.host(), &resources);
  const FailureOr<std::vector<mlir::Attribute>> all_objects = ReadObjects(session, package);
  if (!root || failed(all_objects)) return failure();
  llvm::ArrayRef<mlir::Attribute> rest = *all_objects;
  for (gpu::GPUModuleOp module : DeviceModules(root)) {
    const llvm::ArrayRef<mlir::Attribute> objects = rest.take_front(module.getTargetsAttr().size());
    rest = rest.drop_front(objects.size());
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
