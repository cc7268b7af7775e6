// The daemon as the network sees it: listeners, gRPC, probes and metrics.
#ifndef KILN_SERVER_SERVICE_SERVER_H_
#define KILN_SERVER_SERVICE_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/mutex.h"
#include "server/service/access.h"
#include "server/service/engine.h"

namespace kiln {

struct ServerOptions {
  // Each is unix:PATH or HOST:PORT.
  std::vector<std::string> listen;
  AccessOptions access;
  std::string metrics_listen;
  std::string health_listen;
  // A silent peer is pinged after this long, and dropped if it does not answer within the same time
  // again.
  Seconds keepalive{30};
  // How long a client may take to send its request, or to read each response.
  Seconds max_stall{120};
  // The daemon exits after being idle for this long. 0 means never.
  Seconds idle_exit{0};
  EngineOptions engine;
};

// Not thread-safe: call all methods from one thread.
class Server {
 public:
  // `on_drain` is called, on any thread, when a client has asked the server to stop.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options,
                                                       std::function<void()> on_drain);
  // Cancels what is still in flight, and flushes the cache.
  virtual ~Server() = default;

  // Housekeeping. Call it a few times a second.
  virtual void Tick() = 0;

  // Reads the policy and the tokens again.
  virtual void Reload() = 0;

  // Removes the Unix sockets and refuses new compiles. Running compiles go on.
  virtual void Drain() = 0;
  virtual bool draining() const = 0;
  // Waits until no request is in flight. Returns false if `timeout` passes first.
  virtual bool AwaitDrained(Seconds timeout) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_SERVER_H_
