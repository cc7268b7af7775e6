#include "server/service/access.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/files.h"
#include "common/tokens.h"
#include "server/cache/key.h"

namespace kiln {
namespace {

absl::StatusOr<std::set<std::string>> ReadTokenDigests(const std::string& path) {
  std::set<std::string> digests;
  if (path.empty()) return digests;
  const absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return text.status();
  for (const std::string& token : ParseTokens(*text)) digests.insert(Sha256({token}));
  return digests;
}

// Checks the TLS files at startup. gRPC would accept bad files and then fail every handshake.
absl::Status CheckCertificates(const AccessOptions& options) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls(SSL_CTX_new(TLS_server_method()),
                                                              SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  const auto failure = [](const char* flag, const std::string& path, const char* wanted) {
    const unsigned long error = ERR_peek_error();
    const char* reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return absl::InvalidArgumentError(absl::StrCat(flag, ": cannot use '", path, "' (",
                                                   reason ? reason : "unknown error",
                                                   "); it must hold ", wanted, ", as PEM"));
  };
  if (SSL_CTX_use_certificate_chain_file(tls.get(), options.tls_cert.c_str()) != 1) {
    return failure("--tls-cert", options.tls_cert, "a certificate chain");
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), options.tls_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return failure("--tls-key", options.tls_key, "the certificate's unencrypted private key");
  }
  if (!options.tls_client_ca.empty() &&
      SSL_CTX_load_verify_file(tls.get(), options.tls_client_ca.c_str()) != 1) {
    return failure("--tls-client-ca", options.tls_client_ca, "certificates");
  }
  return absl::OkStatus();
}

bool IsLoopback(const addrinfo& address) {
  if (address.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr);
  }
  const in_addr ip = reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr;
  return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Returns the call's bearer token, or an empty string if it has none.
std::string BearerToken(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return "";
  const absl::string_view value(header->second.data(), header->second.size());
  constexpr absl::string_view kScheme = "Bearer ";
  return absl::StartsWithIgnoreCase(value, kScheme) ? std::string(value.substr(kScheme.size()))
                                                    : "";
}

// Returns the last address in x-forwarded-for, which is the one that the nearest proxy added, or an
// empty string if the header is missing.
std::string ForwardedFor(const grpc::ServerContext& context) {
  constexpr size_t kMaxBytes = 64;
  const auto [first, end] = context.client_metadata().equal_range("x-forwarded-for");
  if (first == end) return "";
  const grpc::string_ref header = std::prev(end)->second;
  const absl::string_view list(header.data(), header.size());
  return std::string(
      absl::StripAsciiWhitespace(list.substr(list.rfind(',') + 1)).substr(0, kMaxBytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Access>> Access::Load(const AccessOptions& options) {
  if (!options.tls_cert.empty()) {
    if (absl::Status valid = CheckCertificates(options); !valid.ok()) return valid;
  }
  for (const std::string& path : {options.token_file, options.admin_token_file}) {
    const absl::StatusOr<std::set<std::string>> tokens = ReadTokenDigests(path);
    if (tokens.ok() && tokens->empty() && !path.empty()) {
      return absl::InvalidArgumentError("'" + path + "' holds no token; write one on each line");
    }
  }
  std::unique_ptr<Access> access(new Access(options));
  if (absl::Status loaded = access->ReloadTokens(); !loaded.ok()) return loaded;
  return access;
}

absl::Status Access::CheckListener(const std::string& address) const {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = colon == std::string::npos || colon + 1 == address.size()
                        ? EAI_SERVICE
                        : getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &found);
  if (error != 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot listen on '", address, "' (", gai_strerror(error),
        "); write unix:PATH or HOST:PORT, with the host 0.0.0.0 or [::] for every interface"));
  }
  bool loopback = true;
  for (const addrinfo* each = found; each; each = each->ai_next) loopback &= IsLoopback(*each);
  freeaddrinfo(found);
  const bool authenticates = !options_.tls_client_ca.empty() || !options_.token_file.empty();
  if (loopback || options_.insecure || (!options_.tls_cert.empty() && authenticates)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      address +
      " is beyond loopback, so it needs encryption (--tls-cert and --tls-key) and "
      "authentication (--tls-client-ca or --token-file); --insecure listens without them");
}

std::shared_ptr<grpc::ServerCredentials> Access::Credentials() const {
  if (options_.tls_cert.empty()) return grpc::InsecureServerCredentials();
  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions settings(std::make_shared<tls::FileWatcherCertificateProvider>(
      options_.tls_key, options_.tls_cert, options_.tls_client_ca, /*refresh_interval_sec=*/1));
  settings.watch_identity_key_cert_pairs();
  if (!options_.tls_client_ca.empty()) {
    settings.watch_root_certs();
    settings.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(settings);
}

absl::Status Access::ReloadTokens() {
  absl::StatusOr<std::set<std::string>> tokens = ReadTokenDigests(options_.token_file);
  absl::StatusOr<std::set<std::string>> admin_tokens = ReadTokenDigests(options_.admin_token_file);
  Lock lock(mutex_);
  if (tokens.ok()) tokens_.swap(*tokens);
  if (admin_tokens.ok()) admin_tokens_.swap(*admin_tokens);
  return tokens.ok() ? admin_tokens.status() : tokens.status();
}

void Access::AddLocalPeer(int connection, pid_t pid) {
  const std::string peer = absl::StrCat("fd:", connection);
  Lock lock(mutex_);
  // The kernel reports PID 0 for a peer in another PID namespace, such as another container of the
  // same pod.
  local_peers_[peer] = pid == 0 ? peer : absl::StrCat("pid:", pid);
}

Caller Access::Identify(const grpc::ServerContext& context) const {
  const std::string peer = context.peer();
  {
    Lock lock(mutex_);
    if (const auto local = local_peers_.find(peer); local != local_peers_.end()) {
      return {.name = local->second, .authenticated = true, .admin = true};
    }
  }
  // The name leaves out the port, so that a client cannot get more turns in the fair queue by
  // opening more connections.
  Caller caller{.name = peer.substr(0, peer.rfind(':')),
                .authenticated = options_.token_file.empty()};
  if (std::string origin = options_.behind_proxy ? ForwardedFor(context) : ""; !origin.empty()) {
    caller.name = std::move(origin);
  }
  if (!options_.tls_client_ca.empty()) {
    const std::vector<grpc::string_ref> names = context.auth_context()->GetPeerIdentity();
    if (!names.empty()) caller.name.append("/").append(names[0].data(), names[0].size());
  }
  const std::string token = BearerToken(context);
  if (token.empty()) return caller;
  const std::string digest = Sha256({token});
  Lock lock(mutex_);
  caller.admin = admin_tokens_.contains(digest);
  const auto ordinary = tokens_.find(digest);
  if (caller.admin) {
    caller.name += "/admin";
  } else if (ordinary != tokens_.end()) {
    absl::StrAppend(&caller.name, "/token", std::distance(tokens_.begin(), ordinary) + 1);
  }
  caller.authenticated |= caller.admin || ordinary != tokens_.end();
  return caller;
}

}  // namespace kiln
