#include "server/cache/memory_store.h"

#include <utility>

namespace kiln {
namespace {

// Roughly what a parsed entry and its place in the index take beyond its wire size.
constexpr uint64_t kOverheadBytes = 768;

}  // namespace

EntryPtr MemoryStore::Get(const Key& key) {
  Lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  items_.splice(items_.begin(), items_, found->second);
  return found->second->entry;
}

bool MemoryStore::Put(const Key& key, EntryPtr entry) {
  const uint64_t bytes = entry->ByteSizeLong() + kOverheadBytes;
  // Skip very large entries, so that a single one cannot evict all the others.
  if (bytes > max_bytes_ / 2) return true;
  Lock lock(mutex_);
  if (index_.contains(key)) return false;
  items_.push_front({key, std::move(entry), bytes});
  index_.emplace(items_.front().key, items_.begin());
  for (bytes_ += bytes; bytes_ > max_bytes_; items_.pop_back()) {
    bytes_ -= items_.back().bytes;
    index_.erase(items_.back().key);
  }
  return true;
}

void MemoryStore::Clear() {
  Lock lock(mutex_);
  index_.clear();
  items_.clear();
  bytes_ = 0;
}

void MemoryStore::Describe(v1::CacheStatus& status) const {
  Lock lock(mutex_);
  status.set_entries(items_.size());
  status.set_bytes(bytes_);
  status.set_max_bytes(max_bytes_);
}

}  // namespace kiln
