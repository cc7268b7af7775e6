// Parses inputs, libraries and the replacements that hooks send back.
#ifndef KILN_SERVER_COMPILER_IR_READER_H_
#define KILN_SERVER_COMPILER_IR_READER_H_

#include <memory>
#include <string_view>

#include "llvm/IR/Module.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Parses text or bytecode, without verifying it. Returns null after an error. The module lives as
// long as the task.
mlir::ModuleOp ReadMlir(Session& session, const v1::File& file,
                        mlir::FallbackAsmResourceMap* resources = nullptr);

// Like `ReadMlir`, but for bytecode that this compiler wrote, so the checks on input are skipped.
mlir::ModuleOp ReadOwnBytecode(Session& session, const std::string& bytecode,
                               mlir::FallbackAsmResourceMap* resources = nullptr);

// Runs MLIR's verifier without its check of kernel launches, which takes quadratic time and misses
// most launches. `CheckLaunches` replaces that check.
LogicalResult VerifyMlir(mlir::Operation* op);

// The text of PTX or AMDGPU assembly, with no byte order mark and with lines that end in LF.
FailureOr<std::string> ReadAssembly(Session& session, const v1::File& file);

// Parses text or bitcode, without verifying it. Returns null after an error. Text that specifies no
// data layout is read with `data_layout`.
std::unique_ptr<llvm::Module> ReadLlvm(Session& session, const v1::File& file,
                                       llvm::LLVMContext& context, llvm::StringRef data_layout);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_READER_H_
