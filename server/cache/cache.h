// The cache, which has three tiers: memory, then disk, then a shared store. Thread-safe. A lookup
// can block on the disk or, for a bounded time, on the network. A write never blocks.
#ifndef KILN_SERVER_CACHE_CACHE_H_
#define KILN_SERVER_CACHE_CACHE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/cache/key.h"
#include "server/cache/memory_store.h"
#include "server/cache/store.h"
#include "server/cache/tier.h"

namespace kiln {

struct CacheOptions {
  uint64_t memory_bytes = uint64_t{64} << 20;
  // No disk tier if this is empty or `disk_bytes` is 0.
  std::string directory;
  uint64_t disk_bytes = uint64_t{2} << 30;
  SharedStoreOptions shared;
};

class Cache {
 public:
  struct Found {
    // Null for a miss.
    EntryPtr entry;
    v1::CacheTier tier = v1::CACHE_MISS;
  };

  // Fails on bad options only. Destroying the cache flushes it.
  static absl::StatusOr<std::unique_ptr<Cache>> Open(const CacheOptions& options);

  // Copies a hit into the faster tiers.
  Found Get(const Key& key);
  // Looks in memory only, so it does not block.
  EntryPtr Peek(const Key& key) { return memory_.Get(key); }
  void Put(const Key& key, const EntryPtr& entry);

  // Records which tier served one unit, which counts as a hit there and a miss in each faster tier.
  // `Get` does not count, because a request can make several lookups for one unit.
  void Count(v1::CacheTier tier) { ++served_[tier]; }

  // Adds the time that it took to compute `entry` to the total time that the cache has saved.
  void CountSaved(const cache::Entry& entry) { saved_seconds_ += entry.seconds(); }

  // Writes the queued entries to the disk and shared tiers. Later writes go only to memory.
  void Flush();

  // Empties the memory and disk tiers, but not the shared tier.
  absl::Status Clear();
  void Describe(v1::Info& info);

 private:
  explicit Cache(const CacheOptions& options)
      : memory_(options.memory_bytes), write_shared_(!options.shared.read_only) {}

  MemoryStore memory_;
  std::unique_ptr<Tier> disk_;
  std::unique_ptr<Tier> shared_;
  const bool write_shared_;
  std::array<std::atomic<uint64_t>, v1::CacheTier_ARRAYSIZE> served_{};
  std::atomic<double> saved_seconds_ = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_CACHE_H_
