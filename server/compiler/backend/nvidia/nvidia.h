#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_

#include <memory>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

extern const VendorTraits kNvidia;

std::unique_ptr<Backend> MakeNvidiaBackend(Session& session, mlir::Attribute target,
                                           mlir::Location location);

v1::Vendor DescribeNvidia(Workspace& workspace);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_NVIDIA_H_
