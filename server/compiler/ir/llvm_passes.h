// Running LLVM's own passes.
#ifndef KILN_SERVER_COMPILER_IR_LLVM_PASSES_H_
#define KILN_SERVER_COMPILER_IR_LLVM_PASSES_H_

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace kiln {

// The standard pipeline, at the machine's level, exactly as mlir-opt runs it.
void Optimize(llvm::Module& module, llvm::TargetMachine& machine);

// Runs a pipeline in the syntax of `opt -passes`. With no `module`, only parses it.
llvm::Error RunPasses(llvm::StringRef pipeline, llvm::Module* module, llvm::TargetMachine* machine);

// Makes `context` discard its diagnostics, and set `quiet` to false on an error or a warning.
void NoteDiagnostics(llvm::LLVMContext& context, bool& quiet);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_LLVM_PASSES_H_
