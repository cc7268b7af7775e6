// What the Valkey and the HTTP store have in common: libcurl makes their connections.
#ifndef KILN_SERVER_CACHE_SHARED_STORE_H_
#define KILN_SERVER_CACHE_SHARED_STORE_H_

#include <curl/curl.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/base/mutex.h"
#include "server/cache/store.h"

namespace kiln {

struct CurlDeleter {
  void operator()(CURL* handle) const { curl_easy_cleanup(handle); }
};
using Curl = std::unique_ptr<CURL, CurlDeleter>;

// The address, credentials and timeouts of a shared store.
struct Endpoint {
  bool tls = false;
  // HOST:PORT.
  std::string authority;
  // Without a final slash.
  std::string path;
  std::string user;
  std::string password;
  std::string ca_file;
  // Measured from when the connection has been established.
  Seconds lookup_timeout;
  Seconds connect_timeout;

  // Writes get more time than lookups, because no request waits for them.
  Seconds write_timeout() const { return lookup_timeout + Seconds(2); }

  // Returns a handle that verifies the server's certificate and has its URL set to `Url("/")`.
  Curl NewHandle() const;
  std::string Url(const std::string& rest) const;
};

// The time allowed for transferring `bytes`. A store that is slower than 2 MB/s times out.
inline Seconds TransferTime(size_t bytes) { return Seconds(static_cast<double>(bytes) / 2e6); }

absl::Status ConnectTimedOut();
absl::Status AnswerTimedOut();

// The time until `deadline`, rounded up, as `poll` and libcurl take it. 0 once it has passed.
int MillisecondsUntil(Clock::time_point deadline);

// Open connections that no thread is using.
template <typename Connection>
class IdleConnections {
 public:
  // Null if there is none.
  Connection Take() {
    Lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    Connection connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void Return(Connection connection) {
    Lock lock(mutex_);
    idle_.push_back(std::move(connection));
  }

 private:
  Mutex mutex_;
  std::vector<Connection> idle_ ABSL_GUARDED_BY(mutex_);
};

std::unique_ptr<Store> MakeValkeyStore(Endpoint endpoint);
std::unique_ptr<Store> MakeHttpStore(Endpoint endpoint);

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_SHARED_STORE_H_
