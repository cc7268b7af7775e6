#ifndef KILN_SERVER_COMPILER_FRONT_OPTIONS_H_
#define KILN_SERVER_COMPILER_FRONT_OPTIONS_H_

#include "server/compiler/runtime/session.h"

namespace kiln {

// Refuses options that are wrong for any input.
LogicalResult CheckOptions(Session& session);

// For an input that is assembly. Refuses the options that need IR, and warns of those that would
// have changed how the assembly was generated.
LogicalResult CheckOptionsForAssembly(Session& session);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_OPTIONS_H_
