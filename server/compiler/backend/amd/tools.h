// From AMDGPU assembly to a code object, with LLVM's assembler and lld.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_

#include <optional>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

FailureOr<Object> AssembleHsaco(Session& session, const std::string& assembly,
                                const MachineSpec& machine, Locator& locator);

// One report for each kernel that both the metadata and the symbols of `hsaco` name.
// Gives nothing unless it has exactly one note of metadata.
std::optional<std::vector<v1::KernelReport>> ReadHsacoReports(const std::string& hsaco);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_TOOLS_H_
