// Bazel's HTTP cache. A record is a blob at /cas/ITS_SHA256, and /ac/KEY is an ActionResult
// that names it as an output file. bazel-remote validates both.
#include <algorithm>
#include <atomic>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/base/log.h"
#include "server/cache/entry.pb.h"
#include "server/cache/shared_store.h"

namespace kiln {
namespace {

constexpr size_t kMaxActionResultBytes = 64 << 10;

struct Exchange {
  std::string path;
  // If set, this is a PUT.
  std::optional<std::string_view> upload;
  size_t max_response_bytes = kMaxActionResultBytes;
  Seconds timeout;
  std::string response;
};

absl::Status Corrupt() { return absl::DataLossError("an entry is corrupt"); }

size_t Append(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  if (exchange->response.size() + size > exchange->max_response_bytes) return 0;
  exchange->response.append(data, size);
  return size;
}

// A handle that keeps its connection open between exchanges.
class HttpConnection {
 public:
  explicit HttpConnection(Curl curl) : curl_(std::move(curl)) {
    curl_easy_setopt(curl_.get(), CURLOPT_PREREQFUNCTION, OnConnected);
    curl_easy_setopt(curl_.get(), CURLOPT_PREREQDATA, this);
  }

  CURL* curl() const { return curl_.get(); }

  // Does what `curl_easy_perform` does, but starts `timeout` only once there is a connection.
  // libcurl's own time-out would include the time to connect.
  absl::Status Perform(Seconds connect_timeout, Seconds timeout) {
    timeout_ = timeout;
    deadline_ = After(connect_timeout);
    connected_ = false;
    CURLM* multi = multi_.get();
    curl_multi_add_handle(multi, curl());
    for (int running = 0; curl_multi_perform(multi, &running) == CURLM_OK && running > 0;) {
      const int left = MillisecondsUntil(deadline_);
      if (left == 0 || curl_multi_poll(multi, nullptr, 0, left, nullptr) != CURLM_OK) break;
    }
    int queued = 0;
    const CURLMsg* done = curl_multi_info_read(multi, &queued);
    const CURLcode code = done == nullptr ? CURLE_OPERATION_TIMEDOUT : done->data.result;
    curl_multi_remove_handle(multi, curl());
    if (code == CURLE_OK) return absl::OkStatus();
    if (code == CURLE_OPERATION_TIMEDOUT) return connected_ ? AnswerTimedOut() : ConnectTimedOut();
    // `Append` refused the answer, because it is longer than the entry can be.
    if (code == CURLE_WRITE_ERROR) return Corrupt();
    return absl::UnavailableError(curl_easy_strerror(code));
  }

 private:
  static int OnConnected(HttpConnection* self, char* /*peer*/, char* /*local*/, int /*peer_port*/,
                         int /*local_port*/) {
    self->connected_ = true;
    self->deadline_ = After(self->timeout_);
    return CURL_PREREQFUNC_OK;
  }

  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                                     curl_multi_cleanup};
  const Curl curl_;
  Seconds timeout_{};
  Clock::time_point deadline_;
  bool connected_ = false;
};

class HttpStore final : public Store {
 public:
  explicit HttpStore(Endpoint endpoint) : endpoint_(std::move(endpoint)) {
    headers_ = curl_slist_append(headers_, "Content-Type: application/octet-stream");
    headers_ = curl_slist_append(headers_, "Expect:");
  }
  ~HttpStore() override { curl_slist_free_all(headers_); }

  absl::StatusOr<std::optional<std::string>> Get(const Key& key) override {
    auto action = Perform({.path = ActionPath(key), .timeout = endpoint_.lookup_timeout});
    if (!action.ok() || !action->has_value()) return action;
    cache::ActionResult result;
    if (!result.ParseFromString(**action) || result.output_files_size() != 1) return Corrupt();
    const cache::ActionResult::Digest& digest = result.output_files(0).digest();
    const auto size = static_cast<size_t>(digest.size_bytes());
    if (size > kMaxRecordBytes || digest.hash().size() != 2 * key.size() ||
        digest.hash().find_first_not_of("0123456789abcdef") != std::string::npos) {
      return Corrupt();
    }
    return Perform({.path = "/cas/" + digest.hash(),
                    .max_response_bytes = std::max(size, kMaxActionResultBytes),
                    .timeout = endpoint_.lookup_timeout + TransferTime(size)});
  }

  absl::Status Put(std::span<const Record> records) override {
    for (const Record& record : records) {
      cache::ActionResult result;
      cache::ActionResult::OutputFile& file = *result.add_output_files();
      file.set_path("entry");
      file.mutable_digest()->set_hash(absl::BytesToHexString(Sha256({record.value})));
      file.mutable_digest()->set_size_bytes(static_cast<int64_t>(record.value.size()));
      // The blob goes first, so that a reader never finds a name without it.
      absl::Status status = Upload("/cas/" + file.digest().hash(), record.value);
      if (status.ok()) status = Upload(ActionPath(record.key), result.SerializeAsString());
      if (!status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  static std::string ActionPath(const Key& key) { return "/ac/" + absl::BytesToHexString(key); }

  absl::Status Upload(std::string path, std::string_view body) {
    return Perform({.path = std::move(path),
                    .upload = body,
                    .timeout = endpoint_.write_timeout() + TransferTime(body.size())})
        .status();
  }

  Curl NewHandle() const {
    Curl curl = endpoint_.NewHandle();
    curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, Append);
    if (!endpoint_.user.empty() || !endpoint_.password.empty()) {
      curl_easy_setopt(curl.get(), CURLOPT_USERNAME, endpoint_.user.c_str());
      curl_easy_setopt(curl.get(), CURLOPT_PASSWORD, endpoint_.password.c_str());
    }
    return curl;
  }

  // Gives the response's body, or nothing if a GET found none.
  absl::StatusOr<std::optional<std::string>> Perform(Exchange exchange) {
    std::unique_ptr<HttpConnection> connection = idle_.Take();
    if (!connection) connection = std::make_unique<HttpConnection>(NewHandle());
    CURL* curl = connection->curl();
    const char* method = exchange.upload ? "PUT" : "GET";
    curl_easy_setopt(curl, CURLOPT_URL, endpoint_.Url(exchange.path).c_str());
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    if (exchange.upload) {
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(exchange.upload->size()));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is set above.
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange.upload->data());
    } else {
      curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    }
    absl::Status sent = connection->Perform(endpoint_.connect_timeout, exchange.timeout);
    if (!sent.ok()) return sent;
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    idle_.Return(std::move(connection));
    // Object stores say 403 for a missing key to a caller that may not list the keys.
    if (!exchange.upload && (status == 204 || status == 403 || status == 404)) {
      if (status == 403 && !logged_forbidden_.exchange(true)) {
        Log(Level::kWarning,
            "the shared cache answers lookups with HTTP status 403, which counts as a miss");
      }
      return std::nullopt;
    }
    if (status / 100 == 2) return std::move(exchange.response);
    // A store that refuses writes can still be read.
    return absl::Status(
        exchange.upload ? absl::StatusCode::kInternal : absl::StatusCode::kUnavailable,
        absl::StrCat(method, " gave HTTP status ", status));
  }

  const Endpoint endpoint_;
  curl_slist* headers_ = nullptr;
  IdleConnections<std::unique_ptr<HttpConnection>> idle_;
  std::atomic<bool> logged_forbidden_ = false;
};

}  // namespace

std::unique_ptr<Store> MakeHttpStore(Endpoint endpoint) {
  return std::make_unique<HttpStore>(std::move(endpoint));
}

}  // namespace kiln
