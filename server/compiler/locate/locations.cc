#include "server/compiler/locate/locations.h"

#include "common/text.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "server/compiler/locate/line_tables.h"
#include "server/compiler/locate/location_table.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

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
    // An assertion keeps its real location, because it prints it when it fails.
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

}  // namespace kiln
