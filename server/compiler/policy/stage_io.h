// Prints each stage's output as text or bytes, and reads a client's replacement for it.
#ifndef KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_
#define KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_

#include <string>

#include "llvm/IR/Module.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Operation.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Set `with_locations` for MLIR that a hook may send back. `places` receives the line and column of
// each operation in the text.
std::string PrintStage(mlir::Operation& module, bool with_locations,
                       mlir::AsmState::LocationMap* places = nullptr);
std::string PrintStage(const llvm::Module& module, bool with_locations);
inline std::string PrintStage(const std::string& assembly, bool) { return assembly; }
inline std::string PrintStage(const Object& object, bool) { return object.bytes; }

// An output of the session's unit, with the extension that suits `stage`.
v1::Output NewOutput(const Session& session, const Backend& backend, v1::Stage stage,
                     std::string data);

// Replaces a stage's output with what the client sent, and checks it in the same way as an input.
LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           mlir::Operation& module, Locator& locator);
LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           llvm::Module& module, Locator& locator);

LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend,
                           std::string& assembly, Locator& locator);
LogicalResult ReplaceStage(Session& session, const v1::File& file, Backend& backend, Object& object,
                           Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_STAGE_IO_H_
