#include "server/service/http_port.h"

#include <civetweb.h>

#include <array>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {

struct HttpPort::Handler {
  Page Get(const char* path) {
    const std::shared_lock lock(mutex);
    if (pages.empty()) return {503, "stopping\n"};
    const auto found = pages.find(path ? path : "");
    return found == pages.end() ? Page{404, "no such page\n"} : found->second();
  }

  // Handles every request here, so that the HTTP library never tries to serve a file.
  static int Answer(mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const Page page = static_cast<Handler*>(request.user_data)->Get(request.local_uri);
    std::string response = absl::StrCat(
        "HTTP/1.1 ", page.status, " ", mg_get_response_code_text(connection, page.status),
        "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ",
        page.text.size(), "\r\nConnection: close\r\n\r\n");
    if (std::string_view(request.request_method) != "HEAD") response += page.text;
    mg_write(connection, response.data(), response.size());
    return page.status;
  }

  Pages pages;
  std::shared_mutex mutex;
};

absl::StatusOr<std::unique_ptr<HttpPort>> HttpPort::Open(const std::string& address, Pages pages) {
  auto handler = std::make_unique<Handler>();
  handler->pages = std::move(pages);
  // With "+", the library takes IPv4 and IPv6 on one socket, as gRPC does for [::].
  const std::string listen = address.starts_with("[::]:") ? "+" + address.substr(5) : address;
  std::array<const char*, 7> options = {"listening_ports",    listen.c_str(), "num_threads", "8",
                                        "request_timeout_ms", "2000",         nullptr};
  mg_callbacks callbacks{};
  callbacks.begin_request = Handler::Answer;
  if (mg_start(&callbacks, handler.get(), options.data()) == nullptr) {
    return absl::InvalidArgumentError("cannot listen on " + address +
                                      "; it must be HOST:PORT, with a port that is free");
  }
  return std::unique_ptr<HttpPort>(new HttpPort(*handler.release()));
}

HttpPort::~HttpPort() {
  const std::unique_lock lock(handler_.mutex);
  handler_.pages.clear();
}

}  // namespace kiln
