#include "server/compiler/translate/translate.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Operator.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "server/compiler/translate/checks.h"
#include "server/compiler/translate/data_layout.h"
#include "server/compiler/translate/repairs.h"

namespace kiln {
namespace {

namespace LLVM = mlir::LLVM;

// Rejects an oversized splat initializer early, because translation would expand it element by
// element before any other limit applies.
void CheckInitializerSize(Session& session, LLVM::GlobalOp global) {
  const auto elements = llvm::dyn_cast_or_null<mlir::DenseElementsAttr>(global.getValueOrNull());
  if (!elements || !elements.isSplat() ||
      llvm::all_of(elements.getRawData(), [](char byte) { return byte == 0; })) {
    return;
  }
  const uint64_t bytes =
      llvm::SaturatingMultiply<uint64_t>(elements.getNumElements(), elements.getRawData().size());
  if (bytes <= session.job.max_output_bytes()) return;
  session.EmitLimit(global.getLoc())
      << "the initializer of @" << global.getName() << " takes " << bytes
      << " bytes of memory, over the output limit of " << session.job.max_output_bytes()
      << "; raise kilnd's --max-output-size";
}

void CheckTopLevel(Session& session, mlir::gpu::GPUModuleOp module, const Backend& backend) {
  for (mlir::Operation& op : *module.getBody()) {
    if (auto global = llvm::dyn_cast<LLVM::GlobalOp>(op)) CheckInitializerSize(session, global);
    if (!llvm::isa<mlir::SymbolOpInterface, LLVM::GlobalCtorsOp, LLVM::GlobalDtorsOp,
                   LLVM::LinkerOptionsOp, LLVM::ModuleFlagsOp>(op)) {
      op.emitOpError() << "stands outside any function";
    }
    auto function = llvm::dyn_cast<LLVM::LLVMFuncOp>(op);
    if (function && !function.isExternal() && op.hasAttr("gpu.kernel") &&
        !op.hasAttr("nvvm.kernel") && !op.hasAttr("rocdl.kernel") &&
        function.getCConv() == LLVM::CConv::C) {
      mlir::emitWarning(op.getLoc())
          << "@" << function.getName() << " has gpu.kernel but not " << backend.traits->dialect
          << ".kernel, so it is not an entry point of the object";
    }
  }
}

void AllowFastMath(llvm::Function& function) {
  llvm::FastMathFlags fast = llvm::FastMathFlags::getFast();
  fast.setNoNaNs(false);
  fast.setNoInfs(false);
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    if (llvm::isa<llvm::FPMathOperator>(instruction)) instruction.setFastMathFlags(fast);
  }
}

// Only additions, subtractions and multiplications get the `contract` flag. On a division or a
// conversion it would allow more than just fused multiply-adds.
void AllowFusing(llvm::Function& function) {
  using Instruction = llvm::Instruction;
  for (Instruction& instruction : llvm::instructions(function)) {
    if (llvm::is_contained({Instruction::FAdd, Instruction::FSub, Instruction::FMul},
                           instruction.getOpcode()))
      instruction.setHasAllowContract(true);
  }
}

}  // namespace

std::unique_ptr<llvm::Module> Translate(Session& session, mlir::gpu::GPUModuleOp module,
                                        const Backend& backend, llvm::LLVMContext& context) {
  CheckTopLevel(session, module, backend);
  if (session.has_errors() || failed(backend.CheckLowered(module))) return nullptr;
  // The OpenMP builder uses the triple and the data layout to choose the kind of kernel and the
  // address space of its stack.
  if (module->hasAttr("omp.is_target_device")) {
    const auto supply = [&](llvm::StringRef name, llvm::StringRef value) {
      if (!module->hasAttr(name))
        module->setAttr(name, mlir::StringAttr::get(&session.context, value));
    };
    supply(LLVM::LLVMDialect::getTargetTripleAttrName(), backend.machine.triple);
    supply(LLVM::LLVMDialect::getDataLayoutAttrName(), backend.machine.DataLayout());
  }
  // Verification is left to `Retarget`, which has set the triple by then and can locate the error.
  return mlir::translateModuleToLLVMIR(module, context, "LLVMDialectModule",
                                       /*disableVerification=*/true);
}

LogicalResult Retarget(Session& session, llvm::Module& module, Backend& backend, bool checks_layout,
                       Locator& locator) {
  const llvm::Triple triple(backend.machine.triple);
  const llvm::Triple& own = module.getTargetTriple();
  if (!own.empty() && own.getArch() != triple.getArch()) {
    return mlir::emitError(session.location)
           << "the module's triple is '" << own.str() << "', and that of " << backend.label
           << " is '" << backend.machine.triple << "'";
  }
  if (failed(backend.AdoptSettings(module, locator))) return failure();
  const llvm::DataLayout layout(backend.machine.DataLayout());
  if (checks_layout && failed(CheckDataLayout(module, layout, session.location, "the module")))
    return failure();
  module.setDataLayout(layout);
  module.setTargetTriple(triple);
  MakeDynamicSharedExternal(module);
  for (llvm::Function& function : module) {
    // Remove a function's own chip, which LLVM would otherwise prefer to the target's.
    const llvm::StringRef chip = function.getFnAttribute("target-cpu").getValueAsString();
    if (!chip.empty() && chip != backend.machine.chip) {
      function.removeFnAttr("target-cpu");
      function.removeFnAttr("target-features");
    }
    if (session.options().fast_math()) AllowFastMath(function);
    if (session.options().fp_contract()) AllowFusing(function);
  }
  if (failed(backend.Configure(module, locator))) return failure();
  return CheckModule(session, module, backend, locator);
}

}  // namespace kiln
