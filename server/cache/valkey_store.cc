// Valkey or Redis. libcurl gives the connection, with TLS and time-outs, and hiredis the
// protocol.
#include <hiredis/hiredis.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "server/cache/shared_store.h"

namespace kiln {
namespace {

// Entries expire, so that those of old toolchains do not fill a server that never evicts.
constexpr std::string_view kLifetimeSeconds = "2592000";

using Command = std::vector<std::string_view>;
// A string reply, or nothing for any other kind.
using Reply = absl::StatusOr<std::optional<std::string>>;

class Connection {
 public:
  explicit Connection(const Endpoint& endpoint) : curl_(endpoint.NewHandle()) {}

  absl::Status Open(const Endpoint& endpoint) {
    const Clock::time_point deadline = After(endpoint.connect_timeout);
    const absl::Status status = ConnectAndLogIn(endpoint, deadline);
    return status == AnswerTimedOut() ? ConnectTimedOut() : status;
  }

  // An INTERNAL status is an error that the server sent, and leaves the connection usable. After
  // any other error, the caller must drop the connection.
  Reply Call(const Command& command, Clock::time_point deadline) {
    deadline_ = deadline;
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string_view word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    char* text = nullptr;
    const int size =
        redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), sizes.data());
    if (size < 0) return Lost(CURLE_OUT_OF_MEMORY);
    const CURLcode sent = Send({text, static_cast<size_t>(size)});
    redisFreeCommand(text);
    return sent == CURLE_OK ? Receive() : Lost(sent);
  }

 private:
  absl::Status ConnectAndLogIn(const Endpoint& endpoint, Clock::time_point deadline) {
    curl_easy_setopt(curl_.get(), CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl_.get(), CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT_MS,
                     std::max<long>(1, MillisecondsUntil(deadline)));
    if (const CURLcode code = curl_easy_perform(curl_.get()); code != CURLE_OK) return Lost(code);
    curl_easy_getinfo(curl_.get(), CURLINFO_ACTIVESOCKET, &socket_);
    if (!endpoint.password.empty()) {
      Command auth = {"AUTH", endpoint.password};
      if (!endpoint.user.empty()) auth.insert(auth.begin() + 1, endpoint.user);
      absl::Status status = Call(auth, deadline).status();
      // The server's message is not passed on, because it could quote the password.
      if (absl::IsInternal(status)) return absl::UnavailableError("the password was refused");
      if (!status.ok()) return status;
    }
    if (endpoint.path.empty()) return absl::OkStatus();
    const Reply selected = Call({"SELECT", std::string_view(endpoint.path).substr(1)}, deadline);
    return selected.ok() ? absl::OkStatus() : absl::UnavailableError(selected.status().message());
  }

  static absl::Status Lost(CURLcode code) {
    if (code == CURLE_OPERATION_TIMEDOUT) return AnswerTimedOut();
    return absl::UnavailableError(curl_easy_strerror(code));
  }

  // Follows each attempt to send or receive. It extends the deadline for the bytes that moved, and
  // waits for the socket if it was not ready.
  CURLcode Progress(CURLcode code, size_t moved, short events) {
    deadline_ += std::chrono::duration_cast<Clock::duration>(TransferTime(moved));
    if (code != CURLE_AGAIN) return code;
    const int left = MillisecondsUntil(deadline_);
    pollfd watched{socket_, events, 0};
    const bool late = left == 0 || poll(&watched, 1, left) == 0;
    return late ? CURLE_OPERATION_TIMEDOUT : CURLE_OK;
  }

  CURLcode Send(std::string_view bytes) {
    CURLcode code = CURLE_OK;
    while (code == CURLE_OK && !bytes.empty()) {
      size_t sent = 0;
      code = curl_easy_send(curl_.get(), bytes.data(), bytes.size(), &sent);
      code = Progress(code, sent, POLLOUT);
      bytes.remove_prefix(sent);
    }
    return code;
  }

  Reply Receive() {
    const std::unique_ptr<redisReader, decltype(&redisReaderFree)> reader(redisReaderCreate(),
                                                                          redisReaderFree);
    void* parsed = nullptr;
    std::array<char, 16384> block;
    for (size_t total = 0; parsed == nullptr;) {
      size_t got = 0;
      const CURLcode code = curl_easy_recv(curl_.get(), block.data(), block.size(), &got);
      if (code == CURLE_OK && got == 0) return Lost(CURLE_GOT_NOTHING);
      if (const CURLcode next = Progress(code, got, POLLIN); next != CURLE_OK) return Lost(next);
      // No command here is answered by an array, and hiredis would trust its length.
      const bool array = total == 0 && got > 0 && block[0] == '*';
      total += got;
      if (array || total > 2 * kMaxRecordBytes ||
          redisReaderFeed(reader.get(), block.data(), got) != REDIS_OK ||
          redisReaderGetReply(reader.get(), &parsed) != REDIS_OK) {
        return Lost(CURLE_WEIRD_SERVER_REPLY);
      }
    }
    const std::unique_ptr<redisReply, decltype(&freeReplyObject)> reply(
        static_cast<redisReply*>(parsed), freeReplyObject);
    if (reply->type == REDIS_REPLY_ERROR) return absl::InternalError({reply->str, reply->len});
    if (reply->type != REDIS_REPLY_STRING) return std::nullopt;
    return std::string(reply->str, reply->len);
  }

  const Curl curl_;
  curl_socket_t socket_ = CURL_SOCKET_BAD;
  Clock::time_point deadline_;
};

// After a failover, the old primary keeps its connections and refuses their commands, while
// new connections lead to its successor.
bool IsFromReplica(const absl::Status& error) {
  return absl::StartsWith(error.message(), "READONLY") ||
         absl::StartsWith(error.message(), "MASTERDOWN");
}

class ValkeyStore final : public Store {
 public:
  explicit ValkeyStore(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  Reply Get(const Key& key) override { return Call({"GET", Name(key)}, endpoint_.lookup_timeout); }

  absl::Status Put(std::span<const Record> records) override {
    for (const Record& record : records) {
      const Reply reply = Call({"SET", Name(record.key), record.value, "EX", kLifetimeSeconds},
                               endpoint_.write_timeout());
      if (!reply.ok()) return reply.status();
    }
    return absl::OkStatus();
  }

 private:
  static std::string Name(const Key& key) { return "kiln:" + absl::BytesToHexString(key); }

  Reply Call(const Command& command, Seconds timeout) {
    Clock::time_point deadline = After(timeout);
    while (true) {
      std::unique_ptr<Connection> connection = idle_.Take();
      const bool fresh = connection == nullptr;
      if (fresh) {
        connection = std::make_unique<Connection>(endpoint_);
        if (absl::Status open = connection->Open(endpoint_); !open.ok()) return open;
        deadline = After(timeout);
      }
      Reply reply = connection->Call(command, deadline);
      if (!absl::IsUnavailable(reply.status()) && !IsFromReplica(reply.status())) {
        idle_.Return(std::move(connection));
        return reply;
      }
      // A reused connection may have failed just because the server has restarted or failed over,
      // so the command is tried again on another.
      if (fresh || Clock::now() >= deadline) return reply;
    }
  }

  const Endpoint endpoint_;
  IdleConnections<std::unique_ptr<Connection>> idle_;
};

}  // namespace

std::unique_ptr<Store> MakeValkeyStore(Endpoint endpoint) {
  return std::make_unique<ValkeyStore>(std::move(endpoint));
}

}  // namespace kiln
