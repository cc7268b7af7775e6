#ifndef KILN_CLIENT_UNIX_SOCKET_H_
#define KILN_CLIENT_UNIX_SOCKET_H_

#include <sys/types.h>

#include <string>

#include "absl/status/statusor.h"
#include "common/descriptor.h"

namespace kiln {

struct UnixSocket {
  Descriptor fd;
  // The process that listens, or 0 if it is in another PID namespace.
  pid_t peer = 0;
};

// UNAVAILABLE if nothing listens there.
absl::StatusOr<UnixSocket> ConnectUnix(const std::string& path);

}  // namespace kiln

#endif  // KILN_CLIENT_UNIX_SOCKET_H_
