#ifndef KILN_SERVER_COMPILER_IR_DEVICE_MODULES_H_
#define KILN_SERVER_COMPILER_IR_DEVICE_MODULES_H_

#include <string>
#include <vector>

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Moves the body of each gpu.launch under `root` into a gpu.module of its own.
LogicalResult OutlineKernels(mlir::ModuleOp root);

// Rewrites `root` so that all device code is in gpu.modules that contain no nested modules.
//
// Any operation that is a symbol table and is isolated from above counts as a module. A module that
// holds functions is device code if it is inside a gpu.module or if a launch refers to it. With
// `plain_is_device`, all such modules are device code, provided that the input has no gpu.module,
// gpu.binary or launch.
void NormalizeDeviceModules(mlir::ModuleOp root, bool plain_is_device);

// The gpu.modules under `root`, in the order of the input.
std::vector<mlir::gpu::GPUModuleOp> DeviceModules(mlir::ModuleOp root);

// Returns the module's name, prefixed with the names of the modules around it: "outer::inner".
std::string QualifiedName(mlir::gpu::GPUModuleOp module);

// Moves the code of `module` into a copy that has no targets and is the only operation in a new
// builtin.module. The original is left empty.
mlir::OwningOpRef<mlir::ModuleOp> Extract(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_DEVICE_MODULES_H_
