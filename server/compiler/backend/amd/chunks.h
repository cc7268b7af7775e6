// Assembling one module's text side by side.
//
// Nearly all the assembler's time goes into the kernels' instructions and their metadata.
// Each of those is assembled alone, and then stands in the text as the bytes that it gave.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_CHUNKS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_CHUNKS_H_

#include <optional>
#include <string>
#include <vector>

#include "llvm/Support/VirtualFileSystem.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Text that assembles to the very object that `assembly` would, with `files` to include.
// Gives nothing unless the session has threads to spare and the text is plain enough.
std::optional<std::string> AssembleChunks(Session& session, const std::string& assembly,
                                          const MachineSpec& spec,
                                          llvm::vfs::InMemoryFileSystem& files);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_CHUNKS_H_
