// Detects a suspended daemon. The kernel still accepts connections for it, so a client would
// otherwise wait forever.
#ifndef KILN_CLIENT_SUSPENSION_H_
#define KILN_CLIENT_SUSPENSION_H_

#include <sys/types.h>

#include <thread>

#include "client/unix_socket.h"

namespace kiln {

// Whether the process is held by SIGSTOP, Ctrl-Z or a debugger. False if that is unknown.
bool IsSuspended(pid_t pid);

// Returns a thread that watches the socket's peer until the thread object is destroyed. If the peer
// stays suspended for about a second, the thread shuts the connection down, so that its calls fail.
std::jthread DisconnectWhenSuspended(const UnixSocket& socket);

}  // namespace kiln

#endif  // KILN_CLIENT_SUSPENSION_H_
