#ifndef KILN_SERVER_POOL_SANDBOX_H_
#define KILN_SERVER_POOL_SANDBOX_H_

#include <string>

namespace kiln {

// Takes away the file system, the network, new processes and signals to others, as far as
// the kernel allows, and describes what it granted. Call it before starting any thread.
std::string ConfineThisProcess();

}  // namespace kiln

#endif  // KILN_SERVER_POOL_SANDBOX_H_
