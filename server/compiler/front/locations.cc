#include "server/compiler/front/locations.h"

#include "common/text.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "server/compiler/location_table.h"
#include "server/compiler/support/session.h"

namespace kiln {
namespace {

namespace LLVM = mlir::LLVM;

mlir::FileLineColLoc PointAt(mlir::Location location, mlir::StringAttr file_if_unknown) {
  const mlir::FileLineColRange position = PositionOf(location);
  if (!position) return mlir::FileLineColLoc::get(file_if_unknown, 0, 0);
  return mlir::FileLineColLoc::get(position.getFilename(), position.getStartLine(),
                                   position.getStartColumn());
}

LLVM::DIFileAttr FileOf(mlir::FileLineColLoc point) {
  return LLVM::DIFileAttr::get(point.getContext(), point.getFilename().strref(), "");
}

}  // namespace

LLVM::DISubprogramAttr SubprogramOf(mlir::Operation* op) {
  const auto fused = op->getLoc()->findInstanceOf<mlir::FusedLocWith<LLVM::DISubprogramAttr>>();
  return fused ? fused.getMetadata() : nullptr;
}

bool LocationsReachOutput(mlir::gpu::GPUModuleOp module) {
  // OpenMP names kernels after their lines, and passes positions to its runtime.
  return module->hasAttr("omp.is_target_device") ||
         module
             .walk([](mlir::Operation* op) {
               const bool found = op->getName().getDialectNamespace() == "omp" ||
                                  (op->getNumRegions() > 0 && SubprogramOf(op));
               return found ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
             })
             .wasInterrupted();
}

task::Locations IndexLocations(mlir::gpu::GPUModuleOp module) {
  task::Locations table;
  llvm::DenseMap<mlir::StringAttr, uint32_t> files;
  const auto indexed = mlir::StringAttr::get(module.getContext(), kIndexedFile);
  const mlir::Location unknown = mlir::UnknownLoc::get(module.getContext());
  module.walk([&](mlir::Operation* op) {
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Block& block : region) {
        for (mlir::BlockArgument argument : block.getArguments()) argument.setLoc(unknown);
      }
    }
    // An assertion prints its own position when it fails.
    if (op->getName().getStringRef() == "cf.assert") return;
    const mlir::FileLineColRange position = PositionOf(op->getLoc());
    if (!position) return op->setLoc(unknown);
    const auto [file, is_new] = files.try_emplace(position.getFilename(), files.size());
    if (is_new) table.add_files(ToValidUtf8(position.getFilename().strref(), 4096));
    table.add_entries(file->second);
    table.add_entries(position.getStartLine());
    table.add_entries(position.getStartColumn());
    op->setLoc(mlir::FileLineColLoc::get(indexed, table.entries_size() / 3, 1));
  });
  return table;
}

void AddSubprogram(mlir::Operation* body, mlir::StringAttr name, LLVM::DICompileUnitAttr unit) {
  mlir::MLIRContext* context = body->getContext();
  const mlir::FileLineColLoc start = PointAt(body->getLoc(), unit.getFile().getName());
  const LLVM::DIFileAttr file =
      start.getFilename() == unit.getFile().getName() ? unit.getFile() : FileOf(start);
  const auto subprogram = LLVM::DISubprogramAttr::get(
      context, mlir::DistinctAttr::create(mlir::UnitAttr::get(context)), unit, file, name, name,
      file, start.getLine(), start.getLine(),
      LLVM::DISubprogramFlags::Definition | LLVM::DISubprogramFlags::Optimized,
      LLVM::DISubroutineTypeAttr::get(context, llvm::dwarf::DW_CC_normal, {}), {}, {});
  body->walk([&](mlir::Operation* op) {
    // Variables belong to the scopes that are being replaced.
    if (llvm::isa<LLVM::DbgDeclareOp, LLVM::DbgValueOp, LLVM::DbgLabelOp>(op)) return op->erase();
    // A line of LLVM's has no file but that of its scope.
    const mlir::FileLineColLoc point = PointAt(op->getLoc(), start.getFilename());
    op->setLoc(
        point.getFilename() == start.getFilename()
            ? mlir::Location(point)
            : mlir::FusedLoc::get(context, {point},
                                  LLVM::DILexicalBlockFileAttr::get(subprogram, FileOf(point), 0)));
  });
  body->setLoc(mlir::FusedLoc::get(context, {start}, subprogram));
}

void AddLineTables(mlir::gpu::GPUModuleOp module, LLVM::DIEmissionKind kind) {
  mlir::Builder builder(module.getContext());
  LLVM::DICompileUnitAttr unit;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal() || SubprogramOf(function)) continue;
    if (!unit) {
      unit = LLVM::DICompileUnitAttr::get(
          mlir::DistinctAttr::create(builder.getUnitAttr()), llvm::dwarf::DW_LANG_C,
          FileOf(PointAt(function.getLoc(), builder.getStringAttr("<unknown>"))),
          builder.getStringAttr("Kiln"), /*isOptimized=*/true, kind);
    }
    AddSubprogram(function, function.getSymNameAttr(), unit);
  }
}

}  // namespace kiln
