#ifndef KILN_SERVER_POOL_SYSTEM_CODE_H_
#define KILN_SERVER_POOL_SYSTEM_CODE_H_

#include "server/pool/worker.pb.h"

namespace kiln {

// Describes the shared libraries of this process that can change a compile's output. It looks at
// their files, so a worker must call it before it is confined.
pool::SystemCode DescribeSystemCode();

bool IsSameCode(const pool::SystemCode& a, const pool::SystemCode& b);

}  // namespace kiln

#endif  // KILN_SERVER_POOL_SYSTEM_CODE_H_
