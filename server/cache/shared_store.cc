#include "server/cache/shared_store.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "common/files.h"
#include "common/text.h"

namespace kiln {
namespace {

// Empty if the URL lacks the part.
std::string Part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return "";
  std::string copy = text;
  curl_free(text);
  return copy;
}

// libcurl looks where Debian keeps the authorities, but kilnd also runs on other distributions.
// These are the places of Debian and Ubuntu, of RHEL and Fedora, and of SUSE. Null if none exists.
const char* SystemAuthorities() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return nullptr;
}

// The URL can hold a password, so no error quotes it.
absl::Status BadUrl(const std::string& problem) {
  return absl::InvalidArgumentError(
      "--shared-cache: " + problem +
      "; write redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE] or "
      "http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH]");
}

}  // namespace

std::string Endpoint::Url(const std::string& rest) const {
  return (tls ? "https://" : "http://") + authority + path + rest;
}

Curl Endpoint::NewHandle() const {
  Curl handle(curl_easy_init());
  curl_easy_setopt(handle.get(), CURLOPT_URL, Url("/").c_str());
  curl_easy_setopt(handle.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle.get(), CURLOPT_TCP_KEEPALIVE, 1L);
  // Connect directly to the store that the operator named, ignoring any proxy in the environment.
  curl_easy_setopt(handle.get(), CURLOPT_PROXY, "");
  if (!ca_file.empty()) {
    curl_easy_setopt(handle.get(), CURLOPT_CAINFO, ca_file.c_str());
    curl_easy_setopt(handle.get(), CURLOPT_CAPATH, nullptr);
  } else if (const char* authorities = SystemAuthorities()) {
    curl_easy_setopt(handle.get(), CURLOPT_CAINFO, authorities);
  }
  return handle;
}

absl::Status ConnectTimedOut() {
  return absl::UnavailableError("connecting took longer than --shared-cache-connect-timeout");
}

absl::Status AnswerTimedOut() {
  return absl::UnavailableError("the answer took longer than --shared-cache-timeout allows");
}

int MillisecondsUntil(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

absl::StatusOr<std::unique_ptr<Store>> MakeSharedStore(const SharedStoreOptions& options) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  const CURLUcode parsed =
      curl_url_set(url.get(), CURLUPART_URL, options.url.c_str(), CURLU_NON_SUPPORT_SCHEME);
  if (parsed != CURLUE_OK) return BadUrl(curl_url_strerror(parsed));
  const std::string scheme = Part(url.get(), CURLUPART_SCHEME);
  const bool valkey = scheme == "redis" || scheme == "rediss";
  if (!valkey && scheme != "http" && scheme != "https") return BadUrl("unknown scheme");
  if (!Part(url.get(), CURLUPART_QUERY).empty()) return BadUrl("the URL takes no query");

  const std::string port = Part(url.get(), CURLUPART_PORT);
  Endpoint endpoint{
      .tls = scheme == "rediss" || scheme == "https",
      .authority = Part(url.get(), CURLUPART_HOST),
      .path = std::string(absl::StripSuffix(Part(url.get(), CURLUPART_PATH), "/")),
      .user = Part(url.get(), CURLUPART_USER, CURLU_URLDECODE),
      .password = Part(url.get(), CURLUPART_PASSWORD, CURLU_URLDECODE),
      .ca_file = options.ca_file,
      .lookup_timeout = options.timeout,
      .connect_timeout = std::max(options.connect_timeout, options.timeout),
  };
  if (valkey || !port.empty()) endpoint.authority += ":" + (port.empty() ? "6379" : port);
  if (!endpoint.tls && !options.ca_file.empty()) {
    return BadUrl("--shared-cache-ca needs rediss:// or https://");
  }
  if (!options.password_file.empty()) {
    const absl::StatusOr<std::string> text = ReadFile(options.password_file);
    if (!text.ok()) return text.status();
    endpoint.password = std::string(StripBom(*text));
    absl::StripAsciiWhitespace(&endpoint.password);
  }
  if (!valkey) return MakeHttpStore(std::move(endpoint));
  if (endpoint.path.find_first_not_of("0123456789", 1) != std::string::npos) {
    return BadUrl("the database must be a number");
  }
  // As in valkey-cli, a single word before the @ is the password, not the user.
  if (endpoint.password.empty()) endpoint.password.swap(endpoint.user);
  return MakeValkeyStore(std::move(endpoint));
}

}  // namespace kiln
