// ROCm's device libraries, and the constants that configure them.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_LIBRARIES_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_LIBRARIES_H_

#include "llvm/IR/Module.h"
#include "server/compiler/locate/locator.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

struct AmdControls {
  unsigned abi;
  bool wave64;
  bool finite_only;
  bool flush_denormals;
  bool correct_sqrt;
  bool unsafe_math;
};

// Links the functions of ocml, ockl and opencl that `module` declares. If the module defines a
// control constant itself, its value is kept.
LogicalResult LinkAmdLibraries(Session& session, llvm::Module& module, const AmdControls& controls,
                               const MachineSpec& machine, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_LIBRARIES_H_
