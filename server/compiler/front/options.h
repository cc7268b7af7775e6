#ifndef KILN_SERVER_COMPILER_FRONT_OPTIONS_H_
#define KILN_SERVER_COMPILER_FRONT_OPTIONS_H_

#include "server/compiler/runtime/session.h"

namespace kiln {

// Rejects options that are invalid regardless of the input.
LogicalResult CheckOptions(Session& session);

// Checks the options for an input in assembly. Rejects those that need IR, and warns about those
// that would only have affected how the assembly was generated.
LogicalResult CheckOptionsForAssembly(Session& session);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_OPTIONS_H_
