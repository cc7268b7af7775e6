#ifndef KILN_SERVER_CACHE_MEMORY_STORE_H_
#define KILN_SERVER_CACHE_MEMORY_STORE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "server/base/mutex.h"
#include "server/cache/entry.pb.h"
#include "server/cache/key.h"

namespace kiln {

using EntryPtr = std::shared_ptr<const cache::Entry>;

// An LRU cache of parsed entries, limited by their total size. Thread-safe.
class MemoryStore {
 public:
  explicit MemoryStore(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  EntryPtr Get(const Key& key);
  // Returns false if the key was already present.
  bool Put(const Key& key, EntryPtr entry);
  void Clear();
  // Fills in the entry count and the sizes in `status`.
  void Describe(v1::CacheStatus& status) const;

 private:
  struct Item {
    Key key;
    EntryPtr entry;
    uint64_t bytes;
  };

  const uint64_t max_bytes_;
  mutable Mutex mutex_;
  // The most recently used first.
  std::list<Item> items_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string_view, std::list<Item>::iterator> index_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_MEMORY_STORE_H_
