#include "server/compiler/lower/memory.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "server/compiler/ir/address_spaces.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace memref = mlir::memref;
using mlir::Value;

bool IsIn(mlir::BaseMemRefType type, gpu::AddressSpace space, unsigned number) {
  if (const auto named = llvm::dyn_cast_if_present<gpu::AddressSpaceAttr>(type.getMemorySpace()))
    return named.getValue() == space;
  const auto numbered = llvm::dyn_cast_if_present<mlir::IntegerAttr>(type.getMemorySpace());
  return numbered && numbered.getValue() == number;
}

// Upstream would give each thread a buffer of its own, from the heap or the stack.
void MakeStatic(mlir::Operation* allocation, mlir::SymbolTable& symbols) {
  const auto type = llvm::cast<mlir::MemRefType>(allocation->getResult(0).getType());
  Replace(allocation, [&](Builder& builder) {
    Builder unplaced(builder.getLoc(), builder.getContext());
    auto global = memref::GlobalOp::create(
        unplaced, "__kiln_shared", builder.getStringAttr("private"), type, builder.getUnitAttr(),
        /*constant=*/false, allocation->getAttrOfType<mlir::IntegerAttr>("alignment"));
    return memref::GetGlobalOp::create(
        builder, type, symbols.insert(global, symbols.getOp()->getRegion(0).front().begin()));
  });
}

bool IsContiguous(mlir::MemRefType type) {
  return (type.getLayout().isIdentity() || (type.hasStaticShape() && type.getNumElements() > 0 &&
                                            memref::isStaticShapeAndContiguousRowMajor(type)));
}

// For any other copy, upstream calls a function of its library for the host.
void ExpandCopy(memref::CopyOp copy) {
  const auto source = llvm::cast<mlir::MemRefType>(copy.getSource().getType());
  if (IsContiguous(source) &&
      IsContiguous(llvm::cast<mlir::MemRefType>(copy.getTarget().getType())))
    return;
  Builder builder(copy.getLoc(), copy);
  const Value zero = IntegerConstant(builder, builder.getIndexType(), 0);
  const Value one = IntegerConstant(builder, builder.getIndexType(), 1);
  llvm::SmallVector<Value> indices;
  for (int64_t axis = 0; axis < source.getRank(); ++axis) {
    auto loop = mlir::scf::ForOp::create(
        builder, zero, builder.createOrFold<memref::DimOp>(copy.getSource(), axis), one);
    indices.push_back(loop.getInductionVar());
    builder.setInsertionPointToStart(loop.getBody());
  }
  memref::StoreOp::create(builder, memref::LoadOp::create(builder, copy.getSource(), indices),
                          copy.getTarget(), indices);
  copy.erase();
}

// Upstream's lowering of a scope takes neither results nor control flow. Slots of a fixed size
// need no scope, since each can be made once for the whole function.
void DissolveScope(memref::AllocaScopeOp scope) {
  llvm::SmallVector<memref::AllocaOp> slots;
  scope.walk([&](memref::AllocaOp slot) { slots.push_back(slot); });
  if (llvm::any_of(slots, [](memref::AllocaOp slot) { return slot->getNumOperands() > 0; })) return;
  mlir::Block& entry = scope->getParentOfType<mlir::FunctionOpInterface>().front();
  for (const memref::AllocaOp slot : slots) slot->moveBefore(&entry, entry.begin());
  mlir::IRRewriter rewriter(scope);
  mlir::Operation* exit = scope.getRegion().front().getTerminator();
  rewriter.inlineBlockBefore(exit->getBlock(), scope);
  rewriter.replaceOp(scope, exit->getOperands());
  exit->erase();
}

// LLVM has no atomic product, so it becomes a loop around a compare-and-swap.
Value MultiplyAtomically(Builder& builder, memref::AtomicRMWOp atomic) {
  auto loop = memref::GenericAtomicRMWOp::create(builder, atomic.getMemref(), atomic.getIndices());
  builder.setInsertionPointToStart(&loop.getRegion().front());
  memref::AtomicYieldOp::create(
      builder, mlir::arith::getReductionOp(atomic.getKind(), builder, builder.getLoc(),
                                           loop.getCurrentValue(), atomic.getValue()));
  return loop;
}

}  // namespace

bool IsShared(mlir::BaseMemRefType type) {
  return IsIn(type, gpu::AddressSpace::Workgroup, kSharedSpace);
}
bool IsPrivate(mlir::BaseMemRefType type) {
  return IsIn(type, gpu::AddressSpace::Private, kPrivateSpace);
}

void ComputeAtomicResultsInside(gpu::GPUModuleOp module) {
  module.walk([](memref::AtomicYieldOp yield) {
    Value result = yield.getResult();
    if (result.getDefiningOp() != nullptr && result.getParentBlock() == yield->getBlock()) return;
    Builder builder(yield.getLoc(), yield);
    yield->setOperand(
        0, mlir::arith::SelectOp::create(builder, IntegerConstant(builder, builder.getI1Type(), 1),
                                         result, result));
  });
}

void ExpandMemory(gpu::GPUModuleOp module) {
  std::vector<mlir::Operation*> shared;
  module.walk([&](mlir::Operation* op) {
    using Kind = mlir::arith::AtomicRMWKind;
    if (llvm::isa<memref::AllocOp, memref::AllocaOp>(op) &&
        IsShared(llvm::cast<mlir::MemRefType>(op->getResult(0).getType()))) {
      shared.push_back(op);
    } else if (auto heap = llvm::dyn_cast<memref::AllocOp>(op); heap && IsPrivate(heap.getType())) {
      Replace(op, [&](Builder& builder) {
        return memref::AllocaOp::create(builder, heap.getType(), heap.getDynamicSizes(),
                                        heap.getSymbolOperands(), heap.getAlignmentAttr());
      });
    } else if (auto release = llvm::dyn_cast<memref::DeallocOp>(op)) {
      if (IsShared(release.getMemref().getType()) || IsPrivate(release.getMemref().getType()))
        op->erase();
    } else if (auto scope = llvm::dyn_cast<memref::AllocaScopeOp>(op)) {
      DissolveScope(scope);
    } else if (auto copy = llvm::dyn_cast<memref::CopyOp>(op)) {
      ExpandCopy(copy);
    } else if (auto atomic = llvm::dyn_cast<memref::AtomicRMWOp>(op);
               atomic && llvm::is_contained({Kind::mulf, Kind::muli}, atomic.getKind())) {
      Replace(op, [&](Builder& builder) { return MultiplyAtomically(builder, atomic); });
    }
  });
  if (shared.empty()) return;
  mlir::SymbolTable symbols(module);
  for (mlir::Operation* allocation : shared) MakeStatic(allocation, symbols);
}

}  // namespace kiln
