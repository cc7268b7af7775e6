// nvPTXCompiler, nvJitLink and nvFatbin, which a build may lack.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_

#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

// Empty in a build without the assembler.
std::string AssemblerVersion();

bool AssemblerKnowsChip(const std::string& chip);

// `version` is ten times the number: 87 for PTX 8.7.
bool AssemblerKnowsPtx(unsigned version);

// `source` is the module that the PTX was generated from, or null.
FailureOr<Object> AssemblePtx(Session& session, const std::string& ptx,
                              std::vector<std::string> flags, const llvm::Module* source,
                              Locator& locator);

// Gives nothing if the link fails.
std::string LinkCubins(const std::string& chip, const std::vector<Object>& cubins);

FailureOr<std::string> MakeFatbin(Session& session, llvm::StringRef chip, const std::string& ptx,
                                  const std::string& cubin);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_
