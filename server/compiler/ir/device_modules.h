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

// Makes each piece of device code under `root` a gpu.module with no module inside.
//
// Any operation that is a symbol table and is isolated from above counts as a module.
// One that holds functions is device code if it lies within a gpu.module or is
// launched from, or if `plain_is_device` and nothing in the input says otherwise.
void NormalizeDeviceModules(mlir::ModuleOp root, bool plain_is_device);

// The gpu.modules under `root`, in the order of the input.
std::vector<mlir::gpu::GPUModuleOp> DeviceModules(mlir::ModuleOp root);

// The module's name, after those of the named modules around it.
std::string QualifiedName(mlir::gpu::GPUModuleOp module);

// Moves the code of `module` into a copy of it that stands alone in a new
// builtin.module, without its targets. The original is left empty.
mlir::OwningOpRef<mlir::ModuleOp> Extract(mlir::gpu::GPUModuleOp module);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_DEVICE_MODULES_H_
