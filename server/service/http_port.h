#ifndef KILN_SERVER_SERVICE_HTTP_PORT_H_
#define KILN_SERVER_SERVICE_HTTP_PORT_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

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
  // No page is called after this. The port itself stays open until the process exits,
  // because the library takes two seconds to stop.
  ~HttpPort();

 private:
  struct Site;

  explicit HttpPort(Site& site) : site_(site) {}

  Site& site_;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_HTTP_PORT_H_
