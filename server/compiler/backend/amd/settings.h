// Reads the AMD chip and modes that LLVM IR or assembly was generated for.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_

#include <string>

#include "server/compiler/backend/backend.h"

namespace kiln {

// Returns a target ID such as "gfx906:sramecc+", built from the function's `target-cpu` and
// `target-features`.
std::string AmdTargetId(const llvm::Function& function);

// Returns the target ID in the assembly's directives, or an empty string if it names no chip.
std::string AmdTargetId(const std::string& assembly);

// Adds to `machine` the xnack and sramecc modes that the functions ask for. Rejects a function
// whose modes contradict the target, or that was written for another wave size.
LogicalResult AdoptAmdSettings(const llvm::Module& module, unsigned wave_size, MachineSpec& machine,
                               Locator& locator);

void CheckWorkGroupSizes(const llvm::Function& function, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_
