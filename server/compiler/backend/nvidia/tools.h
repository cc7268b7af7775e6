// nvPTXCompiler, nvJitLink and nvFatbin, which a build may lack.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_

#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"
#include "server/compiler/backend/nvidia/log.h"

namespace kiln {

// Empty in a build without the assembler.
std::string AssemblerVersion();

// See `Vendor.assembler_release`.
std::string AssemblerRelease();

bool AssemblerKnowsChip(const std::string& chip);

// `version` is ten times the number: 87 for PTX 8.7.
bool AssemblerKnowsPtx(unsigned version);

FailureOr<Object> AssemblePtx(Session& session, const PtxSource& source,
                              const std::vector<std::string>& flags, Locator& locator);

// Returns an empty string if the link fails.
std::string LinkCubins(const std::string& chip, const std::vector<Object>& cubins);

struct FatbinEntry {
  std::string chip;
  const std::string* code = nullptr;
  bool is_ptx = false;
};

FailureOr<std::string> MakeFatbin(Session& session, const std::vector<FatbinEntry>& entries);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_TOOLS_H_
