#include "server/compiler/front/launches.h"

#include <vector>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/SymbolTable.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

// One parameter that the kernel must have, and the operand that it comes from.
struct Slot {
  mlir::Type type;
  unsigned operand;
};

// Returns the parameters that the kernel will receive for the launch's operands. If the kernel is
// not lowered, they are the operands themselves. Otherwise each memref becomes the fields of its
// descriptor, or a bare pointer.
std::vector<Slot> Expand(gpu::LaunchFuncOp launch, bool lowered, bool bare_pointers) {
  const mlir::Type pointer = LLVM::LLVMPointerType::get(launch.getContext());
  const mlir::Type index = mlir::IndexType::get(launch.getContext());
  std::vector<Slot> slots;
  for (unsigned i = 0; i < launch.getNumKernelOperands(); ++i) {
    const mlir::Type type = launch.getKernelOperand(i).getType();
    auto memref = llvm::dyn_cast<mlir::BaseMemRefType>(type);
    if (!lowered || !memref) {
      slots.push_back({type, i});
    } else if (!memref.hasRank()) {
      slots.insert(slots.end(), {{index, i}, {pointer, i}});
    } else {
      slots.insert(slots.end(), bare_pointers ? 1 : 2, {pointer, i});
      if (!bare_pointers) slots.insert(slots.end(), 1 + 2 * memref.getRank(), {index, i});
    }
  }
  return slots;
}

// Returns false only if no lowering could turn the type `given` into the type `parameter`.
bool CanBecome(mlir::Type given, mlir::Type parameter, bool host_is_lowered) {
  if (given == parameter) return true;
  // A lowered host passes 64 bits for an index, whatever its width in the kernel.
  if (given.isIndex() || (host_is_lowered && given.isInteger(64))) {
    return parameter.isInteger(32) || parameter.isInteger(64);
  }
  if (llvm::isa<LLVM::LLVMPointerType>(given)) return llvm::isa<LLVM::LLVMPointerType>(parameter);
  if (given.isIntOrFloat()) {
    // Signed integers, and floats that LLVM lacks, become plain integers.
    return !LLVM::isCompatibleType(given) && parameter.isInteger(given.getIntOrFloatBitWidth());
  }
  if (llvm::isa<mlir::VectorType>(given) && LLVM::isCompatibleType(given)) return false;
  // An aggregate can contain an index, whose width is not known yet, so only the kind of type is
  // compared.
  return !LLVM::isCompatibleType(given) || given.getTypeID() == parameter.getTypeID();
}

LogicalResult CheckArguments(gpu::LaunchFuncOp launch, mlir::FunctionOpInterface kernel) {
  const bool lowered = llvm::isa<LLVM::LLVMFuncOp>(*kernel);
  const llvm::ArrayRef<mlir::Type> parameters = kernel.getArgumentTypes();
  std::vector<Slot> slots = Expand(launch, lowered, /*bare_pointers=*/false);
  const size_t expanded = slots.size();
  if (slots.size() != parameters.size()) slots = Expand(launch, lowered, /*bare_pointers=*/true);
  if (slots.size() != parameters.size()) {
    mlir::InFlightDiagnostic error = RejectLaunch(launch, kernel);
    error << "it takes " << parameters.size() << " argument(s), and the launch passes "
          << launch.getNumKernelOperands();
    if (expanded != launch.getNumKernelOperands()) error << " (" << expanded << " once lowered)";
    return error;
  }
  const bool host_is_lowered = launch->getParentOfType<LLVM::LLVMFuncOp>() != nullptr;
  for (unsigned i = 0; i < slots.size(); ++i) {
    // A byval parameter is declared as a pointer and passed as what it points to.
    if (lowered ? CanBecome(slots[i].type, parameters[i], host_is_lowered) ||
                      kernel.getArgAttr(i, LLVM::LLVMDialect::getByValAttrName())
                : slots[i].type == parameters[i]) {
      continue;
    }
    return RejectLaunch(launch, kernel) << "argument " << slots[i].operand << " has type "
                                        << launch.getKernelOperand(slots[i].operand).getType()
                                        << ", and the kernel takes " << parameters[i];
  }
  return success();
}

LogicalResult CheckEntryPoint(gpu::LaunchFuncOp launch, LLVM::LLVMFuncOp kernel) {
  if (kernel.getLinkage() == LLVM::Linkage::Internal ||
      kernel.getLinkage() == LLVM::Linkage::Private) {
    return RejectLaunch(launch, kernel)
           << "its linkage is internal, so it will not be in the object";
  }
  // Only NVIDIA and AMD kernels need this mark. Other vendors mark their kernels differently.
  const mlir::ArrayAttr targets = kernel->getParentOp()->getAttrOfType<mlir::ArrayAttr>("targets");
  const bool needs_mark = !targets || llvm::any_of(targets, [](mlir::Attribute target) {
    return llvm::is_contained({"nvvm", "rocdl"}, target.getDialect().getNamespace());
  });
  if (needs_mark && kernel.getCConv() == LLVM::CConv::C && !kernel->hasAttr("nvvm.kernel") &&
      !kernel->hasAttr("rocdl.kernel")) {
    return RejectLaunch(launch, kernel)
           << "it lacks nvvm.kernel or rocdl.kernel, so it will not be an "
              "entry point of the object";
  }
  return success();
}

LogicalResult CheckLaunch(gpu::LaunchFuncOp launch, mlir::SymbolTableCollection& tables) {
  auto host = launch->getParentOfType<mlir::ModuleOp>();
  mlir::Operation* container = tables.lookupSymbolIn(host, launch.getKernelModuleName());
  if (container == nullptr) {
    return RejectLaunch(launch, nullptr)
           << "there is no kernel container @" << launch.getKernelModuleName().getValue();
  }
  if (llvm::isa<gpu::BinaryOp>(container)) return success();
  if (!container->hasTrait<mlir::OpTrait::SymbolTable>()) {
    return RejectLaunch(launch, container) << "its container is not a module";
  }
  mlir::Operation* symbol = tables.lookupSymbolIn(host, launch.getKernelAttr());
  if (symbol == nullptr) {
    mlir::InFlightDiagnostic error = RejectLaunch(launch, nullptr);
    error << "there is no such kernel";
    error.attachNote(container->getLoc()) << "its container is here";
    return error;
  }
  auto kernel = llvm::dyn_cast<mlir::FunctionOpInterface>(symbol);
  if (!kernel) return RejectLaunch(launch, symbol) << "it is not a function";
  if (!kernel->hasAttr(gpu::GPUDialect::getKernelFuncAttrName())) {
    return RejectLaunch(launch, kernel) << "it is not marked as a kernel (gpu.kernel)";
  }
  if (kernel.isExternal()) {
    return RejectLaunch(launch, kernel) << "it has no body, so it will not be in the object";
  }
  auto lowered = llvm::dyn_cast<LLVM::LLVMFuncOp>(symbol);
  if (lowered && failed(CheckEntryPoint(launch, lowered))) return failure();
  return CheckArguments(launch, kernel);
}

}  // namespace

mlir::InFlightDiagnostic RejectLaunch(gpu::LaunchFuncOp launch, mlir::Operation* kernel) {
  mlir::InFlightDiagnostic error = mlir::emitError(launch.getLoc());
  error << "cannot launch " << launch.getKernel() << ": ";
  if (kernel != nullptr) error.attachNote(kernel->getLoc()) << "the kernel is here";
  return error;
}

LogicalResult CheckLaunches(mlir::Operation* root) {
  mlir::SymbolTableCollection tables;
  bool ok = true;
  root->walk([&](mlir::Operation* op) {
    if (!llvm::isa<gpu::LaunchOp, gpu::LaunchFuncOp>(op)) return;
    op->getContext()->loadDialect<LLVM::LLVMDialect>();
    if (op->getParentOfType<gpu::LaunchOp>() || op->getParentOfType<gpu::GPUModuleOp>()) {
      op->emitOpError() << "is in device code, and only the host can launch a kernel";
      ok = false;
    } else if (auto launch = llvm::dyn_cast<gpu::LaunchFuncOp>(op)) {
      ok &= succeeded(CheckLaunch(launch, tables));
    }
  });
  return success(ok);
}

}  // namespace kiln
