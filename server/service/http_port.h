#ifndef KILN_SERVER_SERVICE_HTTP_PORT_H_
#define KILN_SERVER_SERVICE_HTTP_PORT_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// A plain HTTP server for health probes and Prometheus. It calls the page functions on its own
// threads, so they must be thread-safe.
class HttpPort {
 public:
  struct Page {
    int status;
    std::string text;
  };
  // Maps each URL path to the function that renders it.
  using Pages = std::map<std::string, std::function<Page()>>;

  static absl::StatusOr<std::unique_ptr<HttpPort>> Open(const std::string& address, Pages pages);
  // No page function is called after this returns. The port stays open until the process exits,
  // because the HTTP library takes two seconds to stop.
  ~HttpPort();

 private:
  struct Handler;

  explicit HttpPort(Handler& handler) : handler_(handler) {}

  Handler& handler_;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_HTTP_PORT_H_
