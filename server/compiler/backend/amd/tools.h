// From AMDGPU assembly to a code object, with LLVM's assembler and lld.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

// Returns a relocatable object.
FailureOr<std::string> AssembleAmdgpu(Session& session, const std::string& assembly,
                                      const MachineSpec& machine, Locator& locator);

struct LinkResult {
  // Empty if the link failed.
  std::string hsaco;
  std::string log;
};

LinkResult LinkHsaco(Session& session, std::vector<std::string> relocatables);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_
