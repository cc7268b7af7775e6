#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_LOWERING_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_LOWERING_H_

#include <memory>

#include "server/compiler/backend/backend.h"

namespace kiln {

std::unique_ptr<VendorLowering> MakeAmdLowering(const Backend& backend, const v1::Options& options);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_LOWERING_H_
