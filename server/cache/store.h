// Key-value stores outside the process. A store is not trusted to return the bytes that were
// written to it, so `Tier` verifies each record.
#ifndef KILN_SERVER_CACHE_STORE_H_
#define KILN_SERVER_CACHE_STORE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "kiln/v1/kiln.pb.h"
#include "server/base/mutex.h"
#include "server/cache/key.h"

namespace kiln {

// Larger entries are neither written nor read.
inline constexpr size_t kMaxRecordBytes = size_t{256} << 20;

struct Record {
  Key key;
  std::string value;
};

// Thread-safe. The status UNAVAILABLE means that the store is slow or out of reach, and
// should be left alone for a while. Messages hold no secret.
class Store {
 public:
  virtual ~Store() = default;

  virtual absl::StatusOr<std::optional<std::string>> Get(const Key& key) = 0;
  virtual absl::Status Put(std::span<const Record> records) = 0;

  // Only the disk store implements these two, because the daemon does not own a shared store.
  virtual absl::Status Clear() { return absl::OkStatus(); }
  virtual void Describe(v1::CacheStatus& /*status*/) {}
};

// Returns a store backed by an SQLite database in `directory`, which is opened or created on first
// use. Several processes can share it. A database that is well over `max_bytes` is shrunk before
// this returns.
std::unique_ptr<Store> MakeDiskStore(const std::filesystem::path& directory, uint64_t max_bytes);

struct SharedStoreOptions {
  // redis://, rediss://, http:// or https://. Empty means no shared store.
  std::string url;
  // A file that holds the password. A password in the URL would be visible to `ps`.
  std::string password_file;
  // Replaces the system's certificate authorities.
  std::string ca_file;
  bool read_only = false;
  // The time limit for a lookup, in addition to the time allowed for transferring its bytes.
  Seconds timeout{0.25};
  // The time limit for resolving the name, connecting, the TLS handshake and logging in. It is
  // raised to `timeout` if it is less.
  Seconds connect_timeout{3};
};

// Fails on bad options only. It connects on first use.
absl::StatusOr<std::unique_ptr<Store>> MakeSharedStore(const SharedStoreOptions& options);

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_STORE_H_
