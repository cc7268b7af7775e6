// What upstream's conversions leave invalid.
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
using mlir::Type;
using mlir::Value;

// For NVIDIA, a private memref in a numbered address space gets a slot in the generic one.
void CastStackSlot(LLVM::AllocaOp slot) {
  Builder builder(slot.getLoc(), slot->getBlock(), std::next(slot->getIterator()));
  for (mlir::OpOperand& use : llvm::make_early_inc_range(slot->getUses())) {
    auto insert = llvm::dyn_cast<LLVM::InsertValueOp>(use.getOwner());
    auto descriptor = insert ? llvm::dyn_cast<LLVM::LLVMStructType>(insert.getType()) : nullptr;
    if (!descriptor || insert.getPosition().size() != 1) continue;
    const Type wanted = descriptor.getBody()[insert.getPosition()[0]];
    if (wanted != slot.getType()) use.set(LLVM::AddrSpaceCastOp::create(builder, wanted, slot));
  }
}

// memref.generic_atomic_rmw on floats becomes a cmpxchg that LLVM does not take. This makes
// it, and the extractions that follow it, work on integers.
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

// The conversions give every func.func a C interface, which would rename an external function
// and call a kernel.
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

llvm::SmallVector<Type> MemberTypes(Type type) {
  if (const auto record = llvm::dyn_cast<LLVM::LLVMStructType>(type))
    return llvm::to_vector(record.getBody());
  const auto array = llvm::dyn_cast<LLVM::LLVMArrayType>(type);
  return array ? llvm::SmallVector<Type>(array.getNumElements(), array.getElementType())
               : llvm::SmallVector<Type>();
}

// `value` with its integers resized to fit `type`, or null if the two differ in more than that.
Value ResizeIntegers(Builder& builder, Value value, Type type) {
  const Type own = value.getType();
  if (own == type) return value;
  if (own.isSignlessInteger() && type.isSignlessInteger()) {
    if (type.getIntOrFloatBitWidth() < own.getIntOrFloatBitWidth())
      return LLVM::TruncOp::create(builder, type, value);
    return LLVM::SExtOp::create(builder, type, value);
  }
  const llvm::SmallVector<Type> members = MemberTypes(type);
  if (members.empty() || members.size() != MemberTypes(own).size()) return nullptr;
  Value result = LLVM::PoisonOp::create(builder, type);
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    const Value member =
        ResizeIntegers(builder, LLVM::ExtractValueOp::create(builder, value, i), members[i]);
    if (!member) return nullptr;
    result = LLVM::InsertValueOp::create(builder, result, member, i);
  }
  return result;
}

// Some conversions take an index to have 64 bits whatever the options say. Where their values
// meet the others', casts remain.
void BridgeIndexWidths(gpu::GPUModuleOp module) {
  using Cast = mlir::UnrealizedConversionCastOp;
  llvm::SmallVector<Cast> casts;
  module.walk([&](Cast cast) {
    if (cast.getNumOperands() == 1 && cast.getNumResults() == 1) casts.push_back(cast);
  });
  for (Cast cast : casts) {
    Value source = cast.getOperand(0);
    while (llvm::isa_and_present<Cast>(source.getDefiningOp()) &&
           source.getDefiningOp()->getNumOperands() == 1)
      source = source.getDefiningOp()->getOperand(0);
    Builder builder(cast.getLoc(), cast);
    if (const Value resized = ResizeIntegers(builder, source, cast.getType(0)))
      cast.getResult(0).replaceAllUsesWith(resized);
  }
  for (Cast cast : llvm::reverse(casts)) {
    if (cast->use_empty()) cast.erase();
  }
}

}  // namespace

void MendConverted(gpu::GPUModuleOp module, const llvm::StringSet<>& unwrapped) {
  BridgeIndexWidths(module);
  ExchangeFloatsAsBits(module);
  RemoveCWrappers(module, unwrapped);
  module.walk(CastStackSlot);
}

}  // namespace kiln
