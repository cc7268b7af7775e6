#include "client/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace kiln {
namespace {

bool IsLoopback(const std::string& host) {
  in_addr v4{};
  return absl::EqualsIgnoreCase(host, "localhost") || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET);
}

bool IsHost(const std::string& host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    in6_addr v6{};
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6) == 1;
  }
  return !host.empty() && std::ranges::all_of(host, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace

absl::StatusOr<Address> ParseAddress(const ClientOptions& options) {
  absl::string_view rest = options.server;
  if (rest.empty()) return Address{};
  if (absl::ConsumePrefix(&rest, "unix:")) {
    absl::ConsumePrefix(&rest, "//");
    if (rest.empty() || rest.size() >= sizeof(sockaddr_un::sun_path)) {
      return absl::InvalidArgumentError("the socket's path in '" + options.server +
                                        "' must have 1 to 107 bytes");
    }
    return Address{Address::kUnix, std::string(rest)};
  }

  const bool tls = absl::ConsumePrefix(&rest, "tls://") || !options.tls_ca.empty() ||
                   !options.tls_cert.empty() || !options.tls_key.empty();
  const size_t colon = rest.rfind(':');
  const std::string host(rest.substr(0, colon));
  int port = 0;
  if (colon == absl::string_view::npos || !IsHost(host) ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &port) || port < 1 || port > 65535) {
    return absl::InvalidArgumentError(
        "'" + options.server +
        "' is not a server's address; use unix:PATH, HOST:PORT or tls://HOST:PORT");
  }
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("a client certificate needs both --tls-cert and --tls-key");
  }
  Address address{tls ? Address::kTls : Address::kPlaintext, host + ":" + std::to_string(port),
                  IsLoopback(host)};
  if (!options.token_file.empty() && !tls && !address.loopback) {
    return absl::InvalidArgumentError(
        "a token is not sent in plaintext beyond loopback; use tls://" + address.target);
  }
  return address;
}

}  // namespace kiln
