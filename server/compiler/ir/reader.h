// Bytes to IR, for inputs, libraries and what hooks send back.
#ifndef KILN_SERVER_COMPILER_IR_READER_H_
#define KILN_SERVER_COMPILER_IR_READER_H_

#include <memory>
#include <string_view>

#include "llvm/IR/Module.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Parses text or bytecode, without verifying it. Gives null after an error. The
// module lives as long as the task.
mlir::ModuleOp ReadMlir(Session& session, const v1::File& file,
                        mlir::FallbackAsmResourceMap* resources = nullptr);

// The same for bytecode that this compiler wrote.
mlir::ModuleOp ReadOwnBytecode(Session& session, const std::string& bytecode,
                               mlir::FallbackAsmResourceMap* resources = nullptr);

// MLIR's verifier, less its check of launches, which takes quadratic time and misses
// most of them. See `CheckLaunches`.
LogicalResult VerifyMlir(mlir::Operation* op);

// The text of PTX or AMDGPU assembly, with no byte order mark and with lines that end in LF.
FailureOr<std::string> ReadAssembly(Session& session, const v1::File& file);

// Parses text or bitcode, without verifying it. Gives null after an error. Text that
// names no data layout is read with `data_layout`.
std::unique_ptr<llvm::Module> ReadLlvm(Session& session, const v1::File& file,
                                       llvm::LLVMContext& context, llvm::StringRef data_layout);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_READER_H_
