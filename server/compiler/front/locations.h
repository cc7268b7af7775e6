// MLIR locations: taking them out of a unit, and turning them into line tables.
#ifndef KILN_SERVER_COMPILER_FRONT_LOCATIONS_H_
#define KILN_SERVER_COMPILER_FRONT_LOCATIONS_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// Whether the module's own content puts its locations into the output.
bool LocationsReachOutput(mlir::gpu::GPUModuleOp module);

// Replaces the module's locations with indices into the table that it gives.
task::Locations IndexLocations(mlir::gpu::GPUModuleOp module);

// Puts `body`, a function or an OpenMP region, and all in it into a new subprogram.
void AddSubprogram(mlir::Operation* body, mlir::StringAttr name,
                   mlir::LLVM::DICompileUnitAttr unit);

// Gives each lowered function that has no debug information a line table.
void AddLineTables(mlir::gpu::GPUModuleOp module, mlir::LLVM::DIEmissionKind kind);

// The subprogram of a function or OpenMP region, or null.
mlir::LLVM::DISubprogramAttr SubprogramOf(mlir::Operation* op);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_LOCATIONS_H_
