// The kernel accepts connections for a suspended daemon, which then answers nothing.
#ifndef KILN_CLIENT_SUSPENSION_H_
#define KILN_CLIENT_SUSPENSION_H_

#include <sys/types.h>

#include <thread>

#include "client/unix_socket.h"

namespace kiln {

// Whether the process is held by SIGSTOP, Ctrl-Z or a debugger. False if that is unknown.
bool IsSuspended(pid_t pid);

// Breaks the connection if its peer stays suspended for about a second, so that the calls on
// it fail. It watches until the thread is destroyed.
std::jthread DisconnectWhenSuspended(const UnixSocket& socket);

}  // namespace kiln

#endif  // KILN_CLIENT_SUSPENSION_H_
