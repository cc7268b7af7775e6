#include "server/compiler/backend/amd/block_sizes.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln {
namespace {

constexpr int64_t kUpstreamLimit = 256;
constexpr char kMaximum[] = "rocdl.max_flat_work_group_size";
constexpr char kRange[] = "rocdl.flat_work_group_size";

}  // namespace

BlockSizes DeclaredAmdBlockSizes(mlir::Operation* kernel) {
  BlockSizes sizes = {
      .exact = kernel->getAttrOfType<mlir::DenseI32ArrayAttr>("rocdl.reqd_work_group_size")};
  if (const auto maximum = kernel->getAttrOfType<mlir::IntegerAttr>(kMaximum))
    sizes.most = maximum.getValue().getSExtValue();
  if (const auto range = kernel->getAttrOfType<mlir::StringAttr>(kRange)) {
    const auto [least, most] = range.strref().split(',');
    llvm::to_integer(least.trim(), sizes.least);
    llvm::to_integer(most.trim(), sizes.most);
  }
  return sizes;
}

void AllowAmdBlockSize(mlir::Operation* function, int64_t threads) {
  if (!function->hasAttr("rocdl.kernel") || function->hasAttr(kMaximum) ||
      function->hasAttr(kRange))
    return;
  if (const mlir::DenseI32ArrayAttr exact = DeclaredAmdBlockSizes(function).exact)
    threads = ThreadCount(exact);
  if (threads <= kUpstreamLimit || threads > kMaxBlockSize) return;
  function->setAttr(kMaximum, mlir::Builder(function->getContext()).getI32IntegerAttr(threads));
}

}  // namespace kiln
