// Turning source locations into debug information.
#ifndef KILN_SERVER_COMPILER_LOCATE_LINE_TABLES_H_
#define KILN_SERVER_COMPILER_LOCATE_LINE_TABLES_H_

#include "llvm/IR/Module.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Gives each lowered function that has no debug information a line table.
void AddLineTables(mlir::gpu::GPUModuleOp module, mlir::LLVM::DIEmissionKind kind);

// The subprogram of a function or OpenMP region, or null.
mlir::LLVM::DISubprogramAttr SubprogramOf(mlir::Operation* op);

// Leaves the module with line directives and no DWARF sections.
void KeepOnlyLineDirectives(llvm::Module& module);

// Each omp.target region becomes a function. This ensures that a region has a subprogram exactly
// when its enclosing function has one, and that the two subprograms are distinct.
void SeparateOpenMpScopes(mlir::gpu::GPUModuleOp module);

// Adds line tables that point into the text of `input`, the LLVM IR that `module` was parsed from.
// Does nothing if the module already has debug information.
void AddLinesFromText(llvm::Module& module, const v1::File& input, bool directives_only);

// Compares the name, because the OpenMP dialect's header takes longer to compile than all of Kiln's
// headers.
inline bool IsTargetRegion(mlir::Operation* op) {
  return op->getName().getStringRef() == "omp.target";
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LINE_TABLES_H_
