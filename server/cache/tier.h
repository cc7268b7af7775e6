// Makes a store safe to use on a request's path: whatever it does, the worst is a miss.
//
// Threading: lookups run on the caller's thread. Writes are queued for a thread of the
// tier's own. Once the store is found unavailable, lookups skip it and that thread alone
// tries it again, so an outage costs requests one time-out and not one each.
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
  // `name` is for the log. After a write, the next ones gather for `pause`.
  Tier(std::string name, std::unique_ptr<Store> store, Seconds pause);
  ~Tier() { Flush(); }

  // Writes what is queued, unless the store is unavailable, and then nothing more.
  void Flush();

  EntryPtr Get(const Key& key);
  void Put(const Key& key, EntryPtr entry);
  absl::Status Clear();
  // Fills in the errors and the sizes.
  void Describe(v1::CacheStatus& status);

 private:
  struct Pending {
    Key key;
    EntryPtr entry;
    size_t bytes;
  };

  void WriteBehind();
  // False when it is time to stop.
  bool AwaitWork(Clock::time_point not_before);
  void WriteBatch();
  void Probe();
  void Report(const absl::Status& status);

  const std::string name_;
  const std::unique_ptr<Store> store_;
  const Seconds pause_;
  std::atomic<bool> available_ = true;
  std::atomic<uint64_t> errors_ = 0;

  // Held while a batch is on its way, so that none lands after `Clear`.
  Mutex writing_ ABSL_ACQUIRED_BEFORE(mutex_);
  Mutex mutex_;
  std::condition_variable wake_;
  std::deque<Pending> queue_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool waiting_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point stop_by_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  Clock::time_point quiet_until_ ABSL_GUARDED_BY(mutex_);
  std::thread writer_;
};

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_TIER_H_
