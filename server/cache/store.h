// Places outside the process that keep bytes under keys. None is trusted to give back
// what it was given: `Tier` checks.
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

  // Only the disk store, which the daemon owns, has these.
  virtual absl::Status Clear() { return absl::OkStatus(); }
  virtual void Describe(v1::CacheStatus& /*status*/) {}
};

// An SQLite database in `directory`, opened or made on first use. Processes can share it. One
// that is well over `max_bytes` is shrunk before this returns.
std::unique_ptr<Store> MakeDiskStore(const std::filesystem::path& directory, uint64_t max_bytes);

struct SharedStoreOptions {
  // redis://, rediss://, http:// or https://. Empty means no shared store.
  std::string url;
  // Holds the password, which a URL would show to `ps`.
  std::string password_file;
  // Replaces the system's certificate authorities.
  std::string ca_file;
  bool read_only = false;
  // For a lookup, beyond the time that its bytes take.
  Seconds timeout{0.25};
  // For resolving the name, connecting, TLS and logging in. Never less than `timeout`.
  Seconds connect_timeout{3};
};

// Fails on bad options only. It connects on first use.
absl::StatusOr<std::unique_ptr<Store>> MakeSharedStore(const SharedStoreOptions& options);

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_STORE_H_
