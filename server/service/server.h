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
  // A silent peer is pinged after this long, and dropped if as long again passes.
  Seconds keepalive{30};
  // For a client to send its request, and to take each response.
  Seconds max_stall{120};
  // 0 means never.
  Seconds idle_exit{0};
  EngineOptions engine;
};

// Its methods are for one thread.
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

  // Gives up the Unix sockets and refuses new compiles.
  virtual void Drain() = 0;
  virtual bool draining() const = 0;
  // True once nothing is in flight.
  virtual bool AwaitDrained(Seconds timeout) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_SERVER_H_
