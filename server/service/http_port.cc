#include "server/service/http_port.h"

#include <civetweb.h>

#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

// Answers every request, so that the library never looks for a file.
int Answer(mg_connection* connection) {
  const mg_request_info& request = *mg_get_request_info(connection);
  const auto& pages = *static_cast<const HttpPort::Pages*>(request.user_data);
  const auto found = pages.find(request.local_uri ? request.local_uri : "");
  const HttpPort::Page page =
      found == pages.end() ? HttpPort::Page{404, "no such page\n"} : found->second();
  const std::string head = absl::StrCat(
      "HTTP/1.1 ", page.status, " ", mg_get_response_code_text(connection, page.status),
      "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ",
      page.text.size(), "\r\nConnection: close\r\n\r\n");
  const std::string response =
      std::string_view(request.request_method) == "HEAD" ? head : head + page.text;
  mg_write(connection, response.data(), response.size());
  return page.status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HttpPort>> HttpPort::Open(const std::string& address, Pages pages) {
  std::unique_ptr<HttpPort> port(new HttpPort(std::move(pages)));
  // With "+", the library takes IPv4 and IPv6 on one socket, as gRPC does for [::].
  const std::string listen = address.starts_with("[::]:") ? "+" + address.substr(5) : address;
  std::array<const char*, 7> options = {"listening_ports",    listen.c_str(), "num_threads", "8",
                                        "request_timeout_ms", "2000",         nullptr};
  mg_callbacks callbacks{};
  callbacks.begin_request = Answer;
  port->server_ = mg_start(&callbacks, &port->pages_, options.data());
  if (port->server_ == nullptr) {
    return absl::InvalidArgumentError("cannot listen on " + address +
                                      "; it must be HOST:PORT, with a port that is free");
  }
  return port;
}

HttpPort::~HttpPort() {
  if (server_ != nullptr) mg_stop(server_);
}

}  // namespace kiln
