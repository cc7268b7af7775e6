#include "server/compiler/ir/device_modules.h"

#include "common/text.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Pass/PassManager.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;

// A spirv.module does not count, because it is the compiled form of its gpu.module and must stay
// inside it.
bool IsModuleLike(mlir::Operation* op) {
  return op->hasTrait<mlir::OpTrait::SymbolTable>() &&
         op->hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() &&
         op->getName().getDialectNamespace() != "spirv" && op->getRegion(0).hasOneBlock();
}

bool HoldsFunctions(mlir::Operation* op) {
  return !op->getRegion(0).getOps<mlir::FunctionOpInterface>().empty();
}

// Moves the contents and attributes of `from` into a new gpu.module, not yet placed.
gpu::GPUModuleOp MoveIntoGpuModule(mlir::Operation* from) {
  from->getContext()->loadDialect<gpu::GPUDialect>();
  mlir::OpBuilder builder(from->getContext());
  auto name = from->getAttrOfType<mlir::StringAttr>(mlir::SymbolTable::getSymbolAttrName());
  auto module = gpu::GPUModuleOp::create(builder, from->getLoc(), name ? name.strref() : "module");
  module->setDiscardableAttrs(from->getDiscardableAttrDictionary());
  module.getBody()->getOperations().splice(module.getBody()->end(),
                                           from->getRegion(0).front().getOperations());
  return module;
}

template <typename Op>
void CollectModules(mlir::Operation* root, std::vector<Op>& found) {
  root->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (IsModuleLike(op)) found.push_back(op);
  });
}

// Moves the modules nested in `outer` out of it, because translation would silently skip them.
void HoistInnerModules(gpu::GPUModuleOp outer, mlir::SymbolTableCollection& tables) {
  std::vector<mlir::Operation*> modules;
  CollectModules(outer, modules);
  for (mlir::Operation* inner : llvm::reverse(llvm::drop_begin(modules))) {
    if (HoldsFunctions(inner)) {
      auto own = llvm::dyn_cast<gpu::GPUModuleOp>(inner);
      gpu::GPUModuleOp hoisted = MoveIntoGpuModule(inner);
      hoisted.setTargetsAttr((own && own.getTargetsAttr() ? own : outer).getTargetsAttr());
      tables.getSymbolTable(outer->getParentOp()).insert(hoisted, std::next(outer->getIterator()));
    }
    inner->erase();
  }
}

}  // namespace

LogicalResult OutlineKernels(mlir::ModuleOp root) {
  llvm::SetVector<mlir::Operation*> hosts;
  root.walk([&](gpu::LaunchOp launch) { hosts.insert(launch->getParentOfType<mlir::ModuleOp>()); });
  for (mlir::Operation* host : hosts) {
    auto passes = mlir::PassManager::on<mlir::ModuleOp>(root.getContext());
    passes.enableVerifier(false);
    passes.addPass(mlir::createGpuKernelOutliningPass());
    if (failed(passes.run(host))) return failure();
  }
  return success();
}

void NormalizeDeviceModules(mlir::ModuleOp root, bool plain_is_device) {
  mlir::SymbolTableCollection tables;
  llvm::SetVector<mlir::Operation*> plain;
  root.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (llvm::isa<gpu::GPUModuleOp, gpu::BinaryOp, gpu::LaunchOp>(op)) {
      plain_is_device = false;
      return mlir::WalkResult::skip();
    }
    if (auto launch = llvm::dyn_cast<gpu::LaunchFuncOp>(op)) {
      plain_is_device = false;
      mlir::Operation* container = tables.lookupSymbolIn(op->getParentOfType<mlir::ModuleOp>(),
                                                         launch.getKernelModuleName());
      if (IsModuleLike(container) && !llvm::isa<gpu::GPUModuleOp>(container)) {
        plain.insert(container);
      }
    }
    return mlir::WalkResult::advance();
  });
  if (plain_is_device) {
    root->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      if (!IsModuleLike(op) || !HoldsFunctions(op)) return mlir::WalkResult::advance();
      plain.insert(op);
      return mlir::WalkResult::skip();
    });
  }

  mlir::SymbolTableCollection new_tables;
  for (mlir::Operation* op : plain) {
    gpu::GPUModuleOp module = MoveIntoGpuModule(op);
    if (op == root) {
      root->setAttrs(mlir::DictionaryAttr::get(root.getContext()));
      root.removeSymNameAttr();
      root.push_back(module);
      continue;
    }
    mlir::SymbolTable& table = new_tables.getSymbolTable(op->getParentOp());
    const mlir::Block::iterator place = std::next(op->getIterator());
    if (op->hasAttr(mlir::SymbolTable::getSymbolAttrName())) table.remove(op);
    op->erase();
    table.insert(module, place);
  }
  for (gpu::GPUModuleOp module : DeviceModules(root)) HoistInnerModules(module, new_tables);
}

std::vector<gpu::GPUModuleOp> DeviceModules(mlir::ModuleOp root) {
  std::vector<gpu::GPUModuleOp> modules;
  root.walk<mlir::WalkOrder::PreOrder>([&](gpu::GPUModuleOp module) {
    modules.push_back(module);
    return mlir::WalkResult::skip();
  });
  return modules;
}

std::string QualifiedName(gpu::GPUModuleOp module) {
  std::string name = module.getName().str();
  for (mlir::Operation* op = module->getParentOp(); op->getParentOp(); op = op->getParentOp()) {
    if (auto outer = op->getAttrOfType<mlir::StringAttr>(mlir::SymbolTable::getSymbolAttrName())) {
      name = outer.str() + "::" + name;
    }
  }
  return ToValidUtf8(name);
}

mlir::OwningOpRef<mlir::ModuleOp> Extract(gpu::GPUModuleOp module) {
  mlir::OwningOpRef<mlir::ModuleOp> wrapper =
      mlir::ModuleOp::create(mlir::UnknownLoc::get(module.getContext()));
  // Keep the nearest enclosing data layout, which lowering consults for sizes, above all that of
  // `index`.
  constexpr llvm::StringLiteral kLayout = "dlti.dl_spec";
  for (mlir::Operation* op = module->getParentOp(); op != nullptr; op = op->getParentOp()) {
    if (op->hasAttr(kLayout) && !(*wrapper)->hasAttr(kLayout)) {
      (*wrapper)->setAttr(kLayout, op->getAttr(kLayout));
    }
  }
  wrapper->push_back(MoveIntoGpuModule(module));
  return wrapper;
}

}  // namespace kiln
