#ifndef KILN_SERVER_POOL_SANDBOX_H_
#define KILN_SERVER_POOL_SANDBOX_H_

#include <string>

namespace kiln {

// Takes away the file system, the network, new processes and signals to others, as far as
// the kernel allows, and describes the confinement that is in force. Call it before starting any
// thread, because it confines only the calling thread and those that it starts later.
std::string ConfineThisProcess();

}  // namespace kiln

#endif  // KILN_SERVER_POOL_SANDBOX_H_
