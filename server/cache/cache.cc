#include "server/cache/cache.h"

#include <utility>

namespace kiln {
namespace {

// A disk transaction costs about as much as writing ten small entries, so writes are batched for
// this long.
constexpr Seconds kDiskPause{0.05};

}  // namespace

absl::StatusOr<std::unique_ptr<Cache>> Cache::Open(const CacheOptions& options) {
  std::unique_ptr<Cache> cache(new Cache(options));
  if (!options.shared.url.empty()) {
    absl::StatusOr<std::unique_ptr<Store>> store = MakeSharedStore(options.shared);
    if (!store.ok()) return store.status();
    cache->shared_ = std::make_unique<Tier>("shared", std::move(*store), Seconds(0));
  }
  if (!options.directory.empty() && options.disk_bytes > 0) {
    cache->disk_ = std::make_unique<Tier>(
        "disk", MakeDiskStore(options.directory, options.disk_bytes), kDiskPause);
  }
  return cache;
}

Cache::Found Cache::Get(const Key& key) {
  if (EntryPtr entry = memory_.Get(key)) return {std::move(entry), v1::CACHE_MEMORY};
  if (EntryPtr entry = disk_ ? disk_->Get(key) : nullptr) {
    memory_.Put(key, entry);
    return {std::move(entry), v1::CACHE_DISK};
  }
  if (EntryPtr entry = shared_ ? shared_->Get(key) : nullptr) {
    if (memory_.Put(key, entry) && disk_) disk_->Put(key, entry);
    return {std::move(entry), v1::CACHE_SHARED};
  }
  return {};
}

void Cache::Put(const Key& key, const EntryPtr& entry) {
  if (!memory_.Put(key, entry)) return;
  if (disk_) disk_->Put(key, entry);
  if (shared_ && write_shared_) shared_->Put(key, entry);
}

void Cache::Flush() {
  if (disk_) disk_->Flush();
  if (shared_) shared_->Flush();
}

absl::Status Cache::Clear() {
  absl::Status cleared = disk_ ? disk_->Clear() : absl::OkStatus();
  memory_.Clear();
  return cleared;
}

void Cache::Describe(v1::Info& info) {
  const auto add = [&](v1::CacheTier tier) -> v1::CacheStatus& {
    v1::CacheStatus& status = *info.add_caches();
    status.set_tier(tier);
    status.set_hits(served_[tier]);
    uint64_t misses = served_[v1::CACHE_MISS];
    for (size_t slower = tier + 1; slower < served_.size(); ++slower) misses += served_[slower];
    status.set_misses(misses);
    return status;
  };
  info.set_cache_saved_seconds(saved_seconds_);
  memory_.Describe(add(v1::CACHE_MEMORY));
  if (disk_) disk_->Describe(add(v1::CACHE_DISK));
  if (shared_) shared_->Describe(add(v1::CACHE_SHARED));
}

}  // namespace kiln
