#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_BUNDLE_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_BUNDLE_H_

#include <string>

#include "server/compiler/backend/backend.h"

namespace kiln {

// The uncompressed form of clang-offload-bundler's file, which HIP's runtime loads.
FailureOr<std::string> MakeOffloadBundle(Session& session, const BundleParts& parts);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_BUNDLE_H_
