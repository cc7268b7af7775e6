// Bazel's HTTP cache. A record is a blob at /cas/ITS_SHA256, and /ac/KEY is an ActionResult
// that names it as an output file. bazel-remote validates both.
#include <algorithm>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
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

size_t Append(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  if (exchange->response.size() + size > exchange->max_response_bytes) return 0;
  exchange->response.append(data, size);
  return size;
}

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
  static absl::Status Corrupt() { return absl::DataLossError("an entry is corrupt"); }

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
    Curl curl = idle_.Take();
    if (!curl) curl = NewHandle();
    const char* method = exchange.upload ? "PUT" : "GET";
    curl_easy_setopt(curl.get(), CURLOPT_URL, endpoint_.Url(exchange.path).c_str());
    curl_easy_setopt(curl.get(), CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &exchange);
    if (exchange.upload) {
      curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(exchange.upload->size()));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is set above.
      curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, exchange.upload->data());
    } else {
      curl_easy_setopt(curl.get(), CURLOPT_HTTPGET, 1L);
    }
    SetTimeout(curl.get(), exchange.timeout);
    const CURLcode code = curl_easy_perform(curl.get());
    if (code == CURLE_WRITE_ERROR) return Corrupt();
    if (code != CURLE_OK) return absl::UnavailableError(curl_easy_strerror(code));
    long status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    idle_.Return(std::move(curl));
    if (status / 100 == 2) return std::move(exchange.response);
    if (status == 404 && !exchange.upload) return std::nullopt;
    // A store that refuses writes can still be read.
    return absl::Status(
        exchange.upload ? absl::StatusCode::kInternal : absl::StatusCode::kUnavailable,
        absl::StrCat(method, " gave HTTP status ", status));
  }

  const Endpoint endpoint_;
  curl_slist* headers_ = nullptr;
  IdleConnections<Curl> idle_;
};

}  // namespace

std::unique_ptr<Store> MakeHttpStore(Endpoint endpoint) {
  return std::make_unique<HttpStore>(std::move(endpoint));
}

}  // namespace kiln
