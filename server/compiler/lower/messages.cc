// printf and assertions.
#include <re2/re2.h>

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Transforms/DialectConversion.h"
#include "server/compiler/lower/rewrites.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;

// MLIR names the string of each printf or assertion by trying numbers from 0, and searches
// the module for each try. That is cubic, so many of them are lowered a few at a time, and
// their strings renamed out of the way in between.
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

// How printf reads an integer.
struct Reading {
  unsigned bits = 32;
  bool is_signed = true;
};

// One for each argument that the format takes.
std::vector<Reading> ParseFormat(llvm::StringRef format) {
  static const RE2 conversion(R"(%([-+ #0-9.*]*)([hljzt]*)(.))", RE2::Latin1);
  std::vector<Reading> readings;
  re2::StringPiece rest(format.data(), format.size());
  std::string flags;
  std::string length;
  for (char kind = 0; RE2::FindAndConsume(&rest, conversion, &flags, &length, &kind);) {
    if (kind == '%') continue;
    readings.resize(readings.size() + llvm::count(flags, '*'));
    const bool is_long =
        (!length.empty() && length[0] != 'h') || !llvm::StringRef("cdiouxX").contains(kind);
    readings.push_back({is_long ? 64U : 32U, kind == 'd' || kind == 'i'});
  }
  return readings;
}

}  // namespace

void PromotePrintfArguments(gpu::GPUModuleOp module) {
  module.walk([](gpu::PrintfOp print) {
    Builder builder(print.getLoc(), print);
    for (auto [argument, reading] :
         llvm::zip(print->getOpOperands(), ParseFormat(print.getFormat()))) {
      mlir::Value value = argument.get();
      const mlir::Type type = value.getType();
      if (type.isIntOrIndex()) {
        if (!type.isIndex())
          value = CastAhead(builder, value, builder.getIntegerType(type.getIntOrFloatBitWidth()));
        const bool is_signed =
            type.isSignedInteger() ||
            (reading.is_signed && !type.isUnsignedInteger() && !type.isInteger(1));
        argument.set(Resize(builder, value, builder.getIntegerType(reading.bits), is_signed));
      } else if (type.isIntOrFloat() && type.getIntOrFloatBitWidth() < 32) {
        argument.set(Resize(builder, value, builder.getF32Type()));
      }
    }
  });
}

LogicalResult LowerManyMessages(const Lowering& lowering) {
  gpu::GPUModuleOp module = lowering.module;
  std::vector<mlir::Operation*> messages;
  module.walk([&](mlir::Operation* op) {
    if (llvm::isa<gpu::PrintfOp, mlir::cf::AssertOp>(op)) messages.push_back(op);
  });
  if (messages.size() <= kBatchSize) return success();

  mlir::MLIRContext* context = module.getContext();
  mlir::RewritePatternSet patterns(context);
  lowering.backend.lowering->AddPatterns(lowering.converter, patterns);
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
