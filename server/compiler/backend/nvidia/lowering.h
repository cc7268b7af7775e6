#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOWERING_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOWERING_H_

#include <memory>

#include "server/compiler/backend/backend.h"

namespace kiln {

std::unique_ptr<VendorLowering> MakeNvidiaLowering(const Backend& backend);

// 90 for "sm_90a".
unsigned ComputeCapability(llvm::StringRef chip);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_LOWERING_H_
