#ifndef KILN_SERVER_SERVICE_HTTP_PORT_H_
#define KILN_SERVER_SERVICE_HTTP_PORT_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

struct mg_context;

namespace kiln {

// Answers GET in plain HTTP, on threads of its own, for probes and for Prometheus.
class HttpPort {
 public:
  struct Page {
    int status;
    std::string text;
  };
  // By path.
  using Pages = std::map<std::string, std::function<Page()>>;

  static absl::StatusOr<std::unique_ptr<HttpPort>> Open(const std::string& address, Pages pages);
  ~HttpPort();

 private:
  explicit HttpPort(Pages pages) : pages_(std::move(pages)) {}

  Pages pages_;
  mg_context* server_ = nullptr;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_HTTP_PORT_H_
