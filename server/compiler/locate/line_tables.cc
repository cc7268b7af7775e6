#include "server/compiler/locate/line_tables.h"

#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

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

// Creates a subprogram for `body`, a function or an OpenMP region, and moves all its locations into
// that scope.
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
    // Debug variables and labels refer to the scopes that are being replaced, so erase them.
    if (llvm::isa<LLVM::DbgDeclareOp, LLVM::DbgValueOp, LLVM::DbgLabelOp>(op)) return op->erase();
    // An LLVM debug location takes its file from its scope, so a line in another file needs a scope
    // of its own.
    const mlir::FileLineColLoc point = PointAt(op->getLoc(), start.getFilename());
    op->setLoc(
        point.getFilename() == start.getFilename()
            ? mlir::Location(point)
            : mlir::FusedLoc::get(context, {point},
                                  LLVM::DILexicalBlockFileAttr::get(subprogram, FileOf(point), 0)));
  });
  body->setLoc(mlir::FusedLoc::get(context, {start}, subprogram));
}

}  // namespace

LLVM::DISubprogramAttr SubprogramOf(mlir::Operation* op) {
  const auto fused = op->getLoc()->findInstanceOf<mlir::FusedLocWith<LLVM::DISubprogramAttr>>();
  return fused ? fused.getMetadata() : nullptr;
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

void KeepOnlyLineDirectives(llvm::Module& module) {
  llvm::stripNonLineTableDebugInfo(module);
  llvm::DebugInfoFinder finder;
  finder.processModule(module);
  if (auto* units = module.getNamedMetadata("llvm.dbg.cu")) module.eraseNamedMetadata(units);
  llvm::DenseMap<llvm::DICompileUnit*, llvm::DICompileUnit*> replacements;
  for (llvm::DICompileUnit* unit : finder.compile_units()) {
    llvm::DIBuilder builder(module);
    replacements[unit] = builder.createCompileUnit(unit->getSourceLanguage(), unit->getFile(),
                                                   unit->getProducer(), /*isOptimized=*/true, "", 0,
                                                   "", llvm::DICompileUnit::DebugDirectivesOnly);
    builder.finalize();
  }
  for (llvm::DISubprogram* subprogram : finder.subprograms()) {
    if (subprogram->getUnit() != nullptr)
      subprogram->replaceUnit(replacements[subprogram->getUnit()]);
  }
}

void SeparateOpenMpScopes(mlir::gpu::GPUModuleOp module) {
  if (!module->hasAttr("omp.is_target_device")) return;
  llvm::DenseSet<mlir::Attribute> taken;
  module.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (!IsTargetRegion(op)) return;
    auto function = op->getParentOfType<mlir::LLVM::LLVMFuncOp>();
    const mlir::LLVM::DISubprogramAttr outer = SubprogramOf(function);
    const mlir::LLVM::DISubprogramAttr own = SubprogramOf(op);
    if (!outer && own) {
      // The region's subprogram is translated only if the function has one too, so remove it.
      op->walk([](mlir::Operation* inner) {
        if (const mlir::FileLineColRange position = PositionOf(inner->getLoc())) {
          inner->setLoc(position);
        }
      });
    } else if (outer && outer.getCompileUnit() &&
               (!own || own == outer || !taken.insert(own).second)) {
      AddSubprogram(op, function.getSymNameAttr(), outer.getCompileUnit());
    }
  });
}

}  // namespace kiln
