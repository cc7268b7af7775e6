// The connection to one server, and the rules for trying a call again.
#ifndef KILN_CLIENT_CONNECTION_H_
#define KILN_CLIENT_CONNECTION_H_

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "client/address.h"
#include "client/client.h"
#include "kiln/v1/kiln.grpc.pb.h"

namespace kiln {

struct CallPlan {
  // The time limit for all attempts together. 0 means no limit.
  double seconds = 0;
  std::stop_token stop;
  std::string routing_key;
  // Makes one attempt only, and starts no daemon for it.
  bool once = false;
};

// Thread-safe. Connects on first use, and again after a failure.
class Connection {
 public:
  using Attempt = std::function<grpc::Status(v1::Compiler::Stub&, grpc::ClientContext&)>;

  Connection(Address address, ClientOptions options)
      : address_(std::move(address)), options_(std::move(options)) {}

  // Runs `attempt`, and repeats it for as long as the server is busy, or for a limited time if the
  // server is unreachable. An error names the server and says what to do.
  absl::Status Call(const CallPlan& plan, const Attempt& attempt);

  // Whether a call has given up on the server in the last half minute.
  bool RecentlyUnreachable() const;

  // The server's process id on the current Unix socket connection, or 0.
  pid_t server_pid() const;

  std::string name() const;

 private:
  struct Link;

  absl::StatusOr<std::shared_ptr<Link>> Open(bool may_start) const;
  absl::StatusOr<std::shared_ptr<Link>> Acquire(bool may_start);
  void Discard(const std::shared_ptr<Link>& link);
  // `link` is the link that the last attempt used, or null if none could be opened.
  absl::Status ExplainUnreachable(const absl::Status& status, const Link* link) const;
  absl::Status Explain(const absl::Status& status) const;

  const Address address_;
  const ClientOptions options_;
  mutable std::mutex mutex_;
  std::shared_ptr<Link> link_;                               // Guarded by mutex_.
  std::chrono::steady_clock::time_point unreachable_until_;  // Guarded by mutex_.
};

}  // namespace kiln

#endif  // KILN_CLIENT_CONNECTION_H_
