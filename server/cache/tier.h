// Wraps a store so that requests can rely on it: any failure, delay or corruption in the store
// becomes a cache miss.
//
// Threading: lookups run on the caller's thread. Writes are queued for the tier's background
// thread. Once the store is found unavailable, lookups skip it and only the background thread
// retries it, so an outage costs one timeout in all rather than one for each request.
#ifndef KILN_SERVER_CACHE_TIER_H_
#define KILN_SERVER_CACHE_TIER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <thread>

#include "server/base/mutex.h"
#include "server/cache/memory_store.h"
#include "server/cache/store.h"

namespace kiln {

class Tier {
 public:
  // `name` identifies the tier in the log. After each write, further writes are batched for
  // `pause`.
  Tier(std::string name, std::unique_ptr<Store> store, Seconds pause);
  ~Tier() { Flush(); }

  // Writes the queued entries, unless the store is unavailable, and then stops writing for good.
  void Flush();

  EntryPtr Get(const Key& key);
  void Put(const Key& key, EntryPtr entry);
  absl::Status Clear();
  // Fills in the error count and the sizes in `status`.
  void Describe(v1::CacheStatus& status);

 private:
  struct Pending {
    Key key;
    EntryPtr entry;
    size_t bytes;
  };

  void WriteBehind();
  // Returns false when the background thread should exit.
  bool AwaitWork(Clock::time_point not_before);
  void WriteBatch();
  void Probe();
  void Report(const absl::Status& status);

  const std::string name_;
  const std::unique_ptr<Store> store_;
  const Seconds pause_;
  std::atomic<bool> available_ = true;
  std::atomic<uint64_t> errors_ = 0;

  // Held while a batch is being written, so that no earlier batch can arrive after `Clear`.
  Mutex writing_ ABSL_ACQUIRED_BEFORE(mutex_);
  Mutex mutex_;
  std::condition_variable wake_;
  std::deque<Pending> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool waiting_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point stop_by_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  Clock::time_point next_log_time_ ABSL_GUARDED_BY(mutex_);
  std::thread writer_;
};

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_TIER_H_
