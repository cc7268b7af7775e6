// What LLVM IR or assembly says about the AMD chip that it was made for.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_

#include <string>

#include "server/compiler/backend/backend.h"

namespace kiln {

// "gfx906:sramecc+", from the function's `target-cpu` and `target-features`.
std::string AmdTargetId(const llvm::Function& function);

// The same from the directives of assembly. Empty if it names no chip.
std::string AmdTargetId(const std::string& assembly);

// Adds to `machine` the xnack and sramecc modes that the functions ask for. Refuses a function
// that contradicts the target in those, or that was written for another wave size.
LogicalResult AdoptAmdSettings(const llvm::Module& module, unsigned wave_size, MachineSpec& machine,
                               Locator& locator);

void CheckWorkGroupSizes(const llvm::Function& function, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_SETTINGS_H_
