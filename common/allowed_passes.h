#ifndef KILN_COMMON_ALLOWED_PASSES_H_
#define KILN_COMMON_ALLOWED_PASSES_H_

#include <re2/re2.h>

namespace kiln {

// Matches each name that a client may use in an MLIR pass pipeline. None of these passes
// prints, or touches a file.
const RE2& AllowedMlirPasses();

}  // namespace kiln

#endif  // KILN_COMMON_ALLOWED_PASSES_H_
