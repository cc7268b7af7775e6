#include "server/compiler/runtime/warm_context.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Support/StorageUniquer.h"
#include "server/compiler/runtime/dialects.h"
#include "server/compiler/runtime/hermetic.h"

namespace kiln {
namespace {

thread_local uint64_t mutations_on_thread = 0;

}  // namespace

// Every change to a type or an attribute goes through StorageUniquer::mutateImpl, so wrapping that
// function counts them all.
using Mutation = llvm::function_ref<mlir::LogicalResult(mlir::StorageUniquer::StorageAllocator&)>;
// clang-format off
mlir::LogicalResult Mutate(mlir::StorageUniquer*, mlir::TypeID, void*, Mutation)
    asm("__real__ZN4mlir14StorageUniquer10mutateImplENS_6TypeIDEPNS0_11BaseStorageEN4llvm12function_refIFNS4_13LogicalResultERNS0_16StorageAllocatorEEEE");
mlir::LogicalResult CountAndMutate(mlir::StorageUniquer*, mlir::TypeID, void*, Mutation)
    KILN_REPLACES("_ZN4mlir14StorageUniquer10mutateImplENS_6TypeIDEPNS0_11BaseStorageEN4llvm12function_refIFNS4_13LogicalResultERNS0_16StorageAllocatorEEEE");
// clang-format on
mlir::LogicalResult CountAndMutate(mlir::StorageUniquer* uniquer, mlir::TypeID id, void* storage,
                                   Mutation mutation) {
  ++mutations_on_thread;
  return Mutate(uniquer, id, storage, mutation);
}

WarmContext::WarmContext() : context_(MakeContext()) {
  for (const char* name : {"affine", "arith", "cf", "complex", "dlti", "func", "gpu", "index",
                           "llvm", "math", "memref", "nvvm", "rocdl", "scf", "ub", "vector"}) {
    context_->getOrLoadDialect(name);
  }
  dialects_ = context_->getLoadedDialects().size();
  mutations_ = mutations_on_thread;
}

bool WarmContext::IsPristine() const {
  bool has_resources = false;
  mlir::DenseResourceElementsHandle::getManagerInterface(context_.get())
      .getBlobManager()
      .getBlobMap([&](const auto& blobs) { has_resources = !blobs.empty(); });
  return !has_resources && mutations_ == mutations_on_thread &&
         dialects_ == context_->getLoadedDialects().size();
}

}  // namespace kiln
