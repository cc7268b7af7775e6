// MLIR locations are taken out of a unit, so that moving its code does not change it.
#ifndef KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_
#define KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// Whether the module's own content puts its locations into the output.
bool LocationsReachOutput(mlir::gpu::GPUModuleOp module);

// Replaces the module's locations with indices into the table that it gives.
task::Locations IndexLocations(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATIONS_H_
