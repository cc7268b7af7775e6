#include "server/compiler/lower/lower.h"

#include "llvm/Support/FormatVariadic.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

bool IsLowered(mlir::Operation* op) {
  return llvm::isa<gpu::GPUModuleOp>(op) ||
         llvm::is_contained({"llvm", "nvvm", "rocdl", "omp"}, op->getName().getDialectNamespace());
}

LogicalResult CheckVendor(gpu::GPUModuleOp module, const Backend& backend) {
  const mlir::WalkResult result = module.walk([&](mlir::Operation* op) -> mlir::WalkResult {
    const VendorTraits* vendor = VendorOfDialect(op->getName().getDialectNamespace());
    if (vendor == nullptr || vendor == backend.traits) return success();
    return op->emitOpError() << "is for " << vendor->name << " chips, and the target is "
                             << backend.label;
  });
  return failure(result.wasInterrupted());
}

// Gives each func.func that is marked gpu.kernel the vendor's mark too.
void MarkKernels(gpu::GPUModuleOp module, const Backend& backend) {
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (!llvm::isa<LLVM::LLVMFuncOp, gpu::GPUFuncOp>(*function) &&
        function->hasAttr(gpu::GPUDialect::getKernelFuncAttrName())) {
      function->setAttr((backend.traits->dialect + ".kernel").str(),
                        mlir::UnitAttr::get(module.getContext()));
    }
  }
}

LogicalResult RunIfUsed(gpu::GPUModuleOp module, llvm::StringRef dialect, llvm::StringRef passes) {
  return Uses(module, dialect) ? RunMlirPasses(module, passes) : success();
}

// Leaves only arithmetic, plain memory accesses, one-dimensional vectors and branches.
LogicalResult Expand(const Lowering& lowering) {
  gpu::GPUModuleOp module = lowering.module;
  VendorLowering& vendor = *lowering.backend.lowering;
  MarkKernels(module, lowering.backend);
  if (failed(ExpandCollectives(lowering)) ||
      failed(RunIfUsed(module, "linalg", "convert-linalg-to-loops")) ||
      failed(RunIfUsed(module, "affine", "lower-affine,affine-expand-index-ops")) ||
      failed(RunIfUsed(module, "complex", "convert-complex-to-standard")) ||
      failed(vendor.Expand(module))) {
    return failure();
  }
  const bool reallocates = Contains(
      module, [](mlir::Operation* op) { return op->getName().getStringRef() == "memref.realloc"; });
  if (reallocates && failed(RunMlirPasses(module, "expand-realloc"))) return failure();
  ExpandMemory(module);
  PromotePrintfArguments(module);
  SimplifyReductions(lowering);
  if ((Uses(module, "vector") && failed(UnrollVectors(module))) || failed(ExpandMath(lowering)) ||
      (PromoteSmallFloats(module) && failed(vendor.ExpandSmallFloats(module)))) {
    return failure();
  }
  AvoidSingleElementVectors(module);
  // The steps since the last unrolling can have made vector operations of their own.
  if (Uses(module, "vector") && failed(UnrollVectors(module))) return failure();
  if (lowering.options.fast_math()) AllowFastMath(module);
  const bool has_views = Contains(module, [](mlir::Operation* op) {
    return op->getName().getDialectNamespace() == "memref" &&
           llvm::isa<mlir::ViewLikeOpInterface>(op);
  });
  return failure(
      (has_views && failed(RunMlirPasses(module, "memref-expand,expand-strided-metadata"))) ||
      failed(RunIfUsed(module, "affine", "lower-affine")) ||
      failed(RunIfUsed(module, "scf", "convert-scf-to-cf")));
}

LogicalResult Convert(const Lowering& lowering) {
  gpu::GPUModuleOp module = lowering.module;
  ComputeAtomicResultsInside(lowering);
  llvm::StringSet<> unwrapped;
  for (auto function : module.getOps<mlir::FunctionOpInterface>()) {
    if (function->getName().getStringRef() == "func.func" &&
        !function->hasAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName())) {
      unwrapped.insert(function.getName());
    }
  }
  // Left to itself the pass uses every dialect that happens to be loaded. With NVVM among
  // them, math for AMD would become intrinsics that AMD cannot select.
  const std::string options = llvm::formatv(
      "allowed-dialects=arith,cf,complex,func,index,math,memref,omp,ptr,ub,vector "
      "index-bitwidth={0} use-bare-ptr-memref-call-conv={1}",
      lowering.options.index_bits(), lowering.options.bare_pointers());
  // What the vendor's library lacks, LLVM may have as an intrinsic.
  if (failed(LowerManyMessages(lowering)) ||
      failed(lowering.backend.lowering->Convert(module, options)) ||
      failed(RunIfUsed(module, "math", "convert-math-to-llvm")) ||
      failed(RunMlirPasses(module, "reconcile-unrealized-casts"))) {
    return failure();
  }
  MendConverted(module, unwrapped);
  return success();
}

// An operation that is not lowered, or null. Casts remain only around some other such operation, so
// that one is preferred.
mlir::Operation* FindUnlowered(gpu::GPUModuleOp module) {
  mlir::Operation* left = nullptr;
  module.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    using Cast = mlir::UnrealizedConversionCastOp;
    if (!IsLowered(op) && (left == nullptr || (llvm::isa<Cast>(left) && !llvm::isa<Cast>(op))))
      left = op;
  });
  return left;
}

// Upstream's errors speak of operations that lowering made. While this exists, the first is
// put in terms of the one that the user wrote, and those that follow from it are dropped.
class ErrorFilter {
 public:
  ErrorFilter(Session& session, const Backend& backend, const Locator& locator)
      : backend_(backend),
        locator_(locator),
        handler_(&session.context,
                 [this](mlir::Diagnostic& diagnostic) { return Filter(diagnostic); }) {}

  // Call this once the user's operations are gone, since any later error is about one that
  // lowering made.
  void RewordAll() { rewords_all_ = true; }

 private:
  LogicalResult Filter(mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return failure();
    if (std::exchange(has_error_, true)) return success();
    const std::string written = locator_.DescribeOperation(diagnostic.getLocation());
    if (!written.empty() && (rewords_all_ || diagnostic.str().starts_with("failed to legalize"))) {
      const std::string upstream = diagnostic.str();
      const size_t advice = upstream.rfind("; use ");
      diagnostic = mlir::Diagnostic(diagnostic.getLocation(), mlir::DiagnosticSeverity::Error);
      diagnostic << written << " has no lowering for " << backend_.label
                 << (advice == std::string::npos ? " (docs/inputs.md)" : upstream.substr(advice));
    }
    return failure();
  }

  const Backend& backend_;
  const Locator& locator_;
  bool has_error_ = false;
  bool rewords_all_ = false;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace

LogicalResult Lower(Session& session, gpu::GPUModuleOp module, const Backend& backend,
                    Locator& locator) {
  if (failed(CheckVendor(module, backend))) return failure();
  if (FindUnlowered(module) == nullptr) return backend.lowering->Finish(module);

  for (const char* name : {"arith", "cf", "llvm", "math", "memref", "scf", "ub", "vector"}) {
    session.context.getOrLoadDialect(name);
  }
  mlir::LowerToLLVMOptions types(&session.context, mlir::DataLayout::closest(module));
  if (session.options().index_bits() != 0)
    types.overrideIndexBitwidth(session.options().index_bits());
  mlir::LLVMTypeConverter converter(&session.context, types);
  mlir::populateGpuMemorySpaceAttributeConversions(converter, [](gpu::AddressSpace space) {
    return space == gpu::AddressSpace::Global      ? kGlobalSpace
           : space == gpu::AddressSpace::Workgroup ? kSharedSpace
                                                   : kPrivateSpace;
  });
  const Lowering lowering = {module, backend, session.options(), converter};

  locator.RememberOperations(module);
  // The body of a named linalg operation, for one, has no place of its own.
  module.walk<mlir::WalkOrder::PreOrder>([](mlir::Operation* op) {
    if (!PositionOf(op->getLoc())) op->setLoc(op->getParentOp()->getLoc());
  });
  // On the heap, since a crash would leave the handler registered but skip its destructor.
  auto filter = std::make_unique<ErrorFilter>(session, backend, locator);
  if (failed(CheckOperations(lowering)) || failed(Expand(lowering)) || failed(Convert(lowering)) ||
      failed(backend.lowering->Finish(module))) {
    return failure();
  }
  filter->RewordAll();
  if (mlir::Operation* left = FindUnlowered(module)) {
    while (!PositionOf(left->getLoc()) && !left->use_empty()) left = *left->user_begin();
    return left->emitOpError() << "has no lowering for " << backend.label;
  }
  return failure(failed(mlir::verify(module)) || failed(backend.CheckLowered(module)));
}

}  // namespace kiln
