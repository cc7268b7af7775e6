// Who may call, and who may administer. See docs/security.md. Thread-safe.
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

// These concern TCP listeners only.
struct AccessOptions {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  std::string admin_token_file;
  bool insecure = false;
  // Name callers by the header that a proxy sets. It grants nothing.
  bool behind_proxy = false;
};

struct Caller {
  // For the log and for fairness. Holds no secret.
  std::string name;
  bool authenticated = false;
  bool admin = false;
};

class Access {
 public:
  // Fails if a file is unusable.
  static absl::StatusOr<std::unique_ptr<Access>> Load(const AccessOptions& options);

  // Refuses a HOST:PORT beyond loopback that would lack encryption or authentication.
  absl::Status CheckListener(const std::string& address) const;

  // They follow changes to the certificate files.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;

  // A file that cannot be read keeps its old tokens.
  absl::Status ReloadTokens();

  // Call it before gRPC is given a connection from the Unix socket.
  void AddLocalPeer(int connection, pid_t pid);

  Caller Identify(const grpc::ServerContext& context) const;

  bool behind_proxy() const { return options_.behind_proxy; }

 private:
  explicit Access(AccessOptions options) : options_(std::move(options)) {}

  const AccessOptions options_;
  mutable Mutex mutex_;
  // Digests, so that the time a comparison takes says nothing about a token.
  std::set<std::string> tokens_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> admin_tokens_ ABSL_GUARDED_BY(mutex_);
  // By gRPC's name for the peer. Descriptor numbers are reused, which bounds this.
  std::unordered_map<std::string, std::string> local_peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_ACCESS_H_
