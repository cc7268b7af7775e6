#include "server/compiler/lower/rewrites.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace kiln {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

void MarkKernels(gpu::GPUModuleOp module, const Backend& backend) {
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (!llvm::isa<LLVM::LLVMFuncOp, gpu::GPUFuncOp>(*function) &&
        function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName())) {
      function->setAttr((backend.traits->dialect + ".kernel").str(),
                        mlir::UnitAttr::get(module.getContext()));
    }
  }
}

void MoveAllocasToStack(gpu::GPUModuleOp module, unsigned address_space) {
  module.walk([&](LLVM::AllocaOp alloca) {
    mlir::OpBuilder builder(alloca->getBlock(), std::next(alloca->getIterator()));
    const mlir::Type own = alloca.getType();
    if (alloca.getType().getAddressSpace() == 0) {
      alloca.getResult().setType(LLVM::LLVMPointerType::get(module.getContext(), address_space));
    }
    for (mlir::OpOperand& use : llvm::make_early_inc_range(alloca->getUses())) {
      // For NVIDIA, a private memref in a numbered space gets a slot in the generic one.
      auto insert = llvm::dyn_cast<LLVM::InsertValueOp>(use.getOwner());
      auto descriptor = insert ? llvm::dyn_cast<LLVM::LLVMStructType>(insert.getType()) : nullptr;
      const bool is_field = descriptor && insert.getPosition().size() == 1;
      const mlir::Type wanted = is_field ? descriptor.getBody()[insert.getPosition()[0]] : own;
      if (wanted == alloca.getType()) continue;
      use.set(LLVM::AddrSpaceCastOp::create(builder, alloca.getLoc(), wanted, alloca));
    }
  });
}

void ExchangeFloatsAsBits(gpu::GPUModuleOp module) {
  module.walk([](LLVM::AtomicCmpXchgOp exchange) {
    const auto type = llvm::dyn_cast<mlir::FloatType>(exchange.getVal().getType());
    if (!type) return;
    mlir::ImplicitLocOpBuilder builder(exchange.getLoc(), exchange);
    const mlir::Type bits = builder.getIntegerType(type.getIntOrFloatBitWidth());
    for (mlir::OpOperand* operand : {&exchange.getCmpMutable(), &exchange.getValMutable()}) {
      operand->set(LLVM::BitcastOp::create(builder, bits, operand->get()));
    }
    exchange.getResult().setType(
        LLVM::LLVMStructType::getLiteral(builder.getContext(), {bits, builder.getI1Type()}));
    for (mlir::Operation* user : exchange->getUsers()) {
      const mlir::Value field = user->getResult(0);
      if (field.getType() != type) continue;
      user->getResult(0).setType(bits);
      builder.setInsertionPointAfter(user);
      auto cast = LLVM::BitcastOp::create(builder, type, field);
      user->getResult(0).replaceAllUsesExcept(cast, cast);
    }
  });
}

void RemoveCWrappers(gpu::GPUModuleOp module, const llvm::StringSet<>& functions) {
  if (functions.empty()) return;
  mlir::SymbolTable table(module);
  for (const llvm::StringRef name : functions.keys()) {
    auto wrapper = table.lookup<LLVM::LLVMFuncOp>(("_mlir_ciface_" + name).str());
    auto function = table.lookup<LLVM::LLVMFuncOp>(name);
    if (!wrapper || !function) continue;
    if (wrapper.isExternal()) {
      // A declaration has been given a body that calls the wrapper.
      function.getBody().dropAllReferences();
      function.getBody().getBlocks().clear();
      function.setLinkage(LLVM::Linkage::External);
    }
    table.erase(wrapper);
  }
}

bool UsesFloat8(gpu::GPUModuleOp module) {
  const auto is_float8 = [](mlir::Type type) {
    const auto element = llvm::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(type));
    return element && element.getIntOrFloatBitWidth() <= 8;
  };
  return Contains(module, [&](mlir::Operation* op) {
    return llvm::any_of(op->getResultTypes(), is_float8) ||
           llvm::any_of(op->getOperandTypes(), is_float8);
  });
}

bool UsesMemRefViews(gpu::GPUModuleOp module) {
  return Contains(module, [](mlir::Operation* op) {
    return op->getName().getDialectNamespace() == "memref" &&
           llvm::isa<mlir::ViewLikeOpInterface>(op);
  });
}

}  // namespace kiln
