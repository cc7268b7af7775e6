#ifndef KILN_CLIENT_ADDRESS_H_
#define KILN_CLIENT_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace kiln {

// A server's address, and the transport to use for it.
struct Address {
  enum Kind { kOnDemand, kUnix, kPlaintext, kTls };

  Kind kind = kOnDemand;
  // A socket's path, or HOST:PORT.
  std::string target;
  bool loopback = true;
};

// Parses `options.server`. Also rejects options that contradict each other or would expose a token.
absl::StatusOr<Address> ParseAddress(const ClientOptions& options);

}  // namespace kiln

#endif  // KILN_CLIENT_ADDRESS_H_
