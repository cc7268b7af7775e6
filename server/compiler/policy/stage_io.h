// Each stage's output as text or bytes, and back.
#ifndef KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_
#define KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_

#include <string>

#include "llvm/IR/Module.h"
#include "mlir/IR/Operation.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// `with_locations` is for text that may come back.
std::string PrintStage(mlir::Operation& module, bool with_locations);
std::string PrintStage(const llvm::Module& module);

// The source of what stands at `offset` in the text without locations.
mlir::Location LocateInText(mlir::Operation& module, const std::string& text, size_t offset);
mlir::Location LocateInText(const llvm::Module& module, const std::string& text, size_t offset,
                            Locator& locator);

// Reads what a client sent in place of `module`, and checks it as an input would be.
LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           mlir::Operation& module, Locator& locator);
LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           llvm::Module& module, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_
