// Moves the MLIR locations out of a unit, so that moving code in the source does not change the
// unit's cache key.
#ifndef KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_
#define KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// Returns whether the module has OpenMP or debug information, either of which puts its locations
// into the output.
bool LocationsReachOutput(mlir::gpu::GPUModuleOp module);

// Replaces the module's locations with indices into a table, and returns that table.
task::Locations IndexLocations(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_
