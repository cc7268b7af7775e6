// Decides who may call the server and who may administer it. See docs/security.md. Thread-safe.
#ifndef KILN_SERVER_SERVICE_ACCESS_H_
#define KILN_SERVER_SERVICE_ACCESS_H_

#include <sys/types.h>

#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "server/base/mutex.h"

namespace grpc {
class ServerContext;
class ServerCredentials;
}  // namespace grpc

namespace kiln {

// These options apply only to TCP listeners.
struct AccessOptions {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  std::string admin_token_file;
  bool insecure = false;
  // Identifies callers by the x-forwarded-for header that a proxy sets. The header only names a
  // caller; it never grants access.
  bool behind_proxy = false;
};

struct Caller {
  // Identifies the caller in the log and in the fair queue. It contains no secret.
  std::string name;
  bool authenticated = false;
  bool admin = false;
};

class Access {
 public:
  // Fails if a file is unusable.
  static absl::StatusOr<std::unique_ptr<Access>> Load(const AccessOptions& options);

  // Returns an error if `address` (HOST:PORT) is not a loopback address and the options lack
  // encryption or authentication, unless `insecure` is set.
  absl::Status CheckListener(const std::string& address) const;

  // The returned credentials reload the certificate files when those change.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

  // Reads the token files again. If a file cannot be read, its old tokens stay valid.
  absl::Status ReloadTokens();

  // Records the process behind a connection to the Unix socket. Call this before handing the
  // connection to gRPC.
  void AddLocalPeer(int connection, pid_t pid);

  Caller Identify(const grpc::ServerContext& context) const;

  bool behind_proxy() const { return options_.behind_proxy; }

 private:
  explicit Access(AccessOptions options) : options_(std::move(options)) {}

  const AccessOptions options_;
  mutable Mutex mutex_;
  // Tokens are stored as digests, so that the time a comparison takes reveals nothing about them.
  std::set<std::string> tokens_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> admin_tokens_ ABSL_GUARDED_BY(mutex_);
  // Maps gRPC's name for a peer ("fd:N") to the caller's name. Entries are never removed, but the
  // map stays small because descriptor numbers are reused.
  std::unordered_map<std::string, std::string> local_peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_ACCESS_H_
