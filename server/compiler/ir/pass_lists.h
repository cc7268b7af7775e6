// Runs pass pipelines that a client supplied. Only passes on an allowlist are accepted, and none of
// those prints anything or touches a file.
#ifndef KILN_SERVER_COMPILER_IR_PASS_LISTS_H_
#define KILN_SERVER_COMPILER_IR_PASS_LISTS_H_

#include "llvm/ADT/StringRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Runs `Options.pass_pipeline` or `MlirOptions.pass_pipeline`.
LogicalResult RunMlirPipeline(llvm::StringRef pipeline, mlir::ModuleOp root);

// Runs a `run_passes` rule. If `module` is null, only validates the pipeline.
llvm::Error RunLlvmPipeline(llvm::StringRef pipeline, llvm::Module* module,
                            llvm::TargetMachine* machine);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_PASS_LISTS_H_
