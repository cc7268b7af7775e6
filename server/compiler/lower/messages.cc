// MLIR names the string of each printf or assertion by trying numbers from 0, and searches
// the module for each try. That is cubic, so many of them are lowered a few at a time, and
// their strings renamed out of the way in between.
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/GPUToROCDL/GPUToROCDLPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/AMDGPU/Utils/Chipset.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Transforms/DialectConversion.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

constexpr size_t kBatchSize = 64;

// Renames the globals that stand before `end`, which the conversion has put there.
void RenameNewGlobals(gpu::GPUModuleOp module, mlir::Operation* end, size_t& count) {
  llvm::DenseMap<mlir::StringAttr, mlir::StringAttr> names;
  for (mlir::Operation& op : llvm::make_range(module.begin(), end->getIterator())) {
    auto global = llvm::dyn_cast<LLVM::GlobalOp>(op);
    if (!global) continue;
    const auto name =
        mlir::StringAttr::get(op.getContext(), "__kiln_message_" + llvm::Twine(count++));
    names[global.getSymNameAttr()] = name;
    global.setSymNameAttr(name);
  }
  module.walk([&](LLVM::AddressOfOp address) {
    if (const mlir::StringAttr name = names.lookup(address.getGlobalNameAttr().getAttr())) {
      address.setGlobalName(name);
    }
  });
}

}  // namespace

LogicalResult LowerManyMessages(gpu::GPUModuleOp module, const Backend& backend,
                                const v1::Options& options) {
  std::vector<mlir::Operation*> messages;
  module.walk([&](mlir::Operation* op) {
    if (llvm::isa<gpu::PrintfOp, mlir::cf::AssertOp>(op)) messages.push_back(op);
  });
  if (messages.size() <= kBatchSize) return success();

  mlir::MLIRContext* context = module.getContext();
  mlir::LowerToLLVMOptions lowering(context, mlir::DataLayout::closest(module));
  if (options.index_bits() != 0) lowering.overrideIndexBitwidth(options.index_bits());
  const mlir::LLVMTypeConverter converter(context, lowering);
  mlir::RewritePatternSet patterns(context);
  if (backend.traits->dialect == "nvvm") {
    mlir::populateGpuToNVVMConversionPatterns(converter, patterns);
  } else {
    const bool opencl = options.printf_runtime() == v1::PRINTF_OPENCL;
    mlir::populateGpuToROCDLConversionPatterns(
        converter, patterns, opencl ? gpu::amd::OpenCL : gpu::amd::HIP, mlir::amdgpu::Chipset());
  }
  const mlir::FrozenRewritePatternSet frozen(std::move(patterns));
  mlir::ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [](mlir::Operation* op) { return !llvm::isa<gpu::PrintfOp, mlir::cf::AssertOp>(op); });

  size_t count = 0;
  for (size_t done = 0; done < messages.size(); done += kBatchSize) {
    mlir::Operation* first = &module.getBody()->front();
    const auto batch = llvm::ArrayRef(messages).drop_front(done).take_front(kBatchSize);
    if (failed(mlir::applyPartialConversion(batch, target, frozen))) return failure();
    RenameNewGlobals(module, first, count);
  }
  return success();
}

}  // namespace kiln
