// Stands between requests and the pool: equal tasks in flight share one run, and the
// results of units go into the cache.
//
// Threading: all methods are thread-safe. Callbacks run with no lock held, on a thread of
// the pool or inside `Run`.
#ifndef KILN_SERVER_SERVICE_DISPATCHER_H_
#define KILN_SERVER_SERVICE_DISPATCHER_H_

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/base/mutex.h"
#include "server/cache/cache.h"
#include "server/pool/pool.h"
#include "server/service/metrics.h"

namespace kiln {

// What the tasks of one request share.
struct JobContext {
  // A serialized `task::Task` that holds only the job.
  std::shared_ptr<const std::string> bytes;
  // Empty if the request neither uses the cache nor shares work.
  Key key;
  // Whose turn in the queue its tasks take.
  std::string client;
  std::function<v1::HookReply(v1::HookCall)> call_client;
};

// What a task gave, or the cache in its place.
struct Product {
  const task::TaskResult& result() const { return entry->result(); }

  // Without `timings` and `only_unit`.
  EntryPtr entry;
  Key key;
  v1::CacheTier tier = v1::CACHE_MISS;
  std::vector<v1::Timing> timings;
  // Of a Split with one unit: that unit's product, if it is known already.
  std::shared_ptr<const Product> only_unit;
};

class Dispatcher {
  class Flight;

 public:
  using Callback = std::function<void(const Product&)>;

  // One caller's interest in a task, which is stopped when no ticket for it is left. The
  // callback can still run just after its ticket has been destroyed.
  class Ticket {
   public:
    ~Ticket();
    // As in `Diagnostic.stage`.
    std::string_view stage() const;

   private:
    friend class Dispatcher;
    Ticket(Dispatcher& dispatcher, JobContext job, std::string task, Key key, Callback done);

    Dispatcher& dispatcher_;
    const JobContext job_;
    const std::shared_ptr<const std::string> task_;
    const Key key_;
    const Callback done_;
    // Guarded by the dispatcher's mutex.
    std::shared_ptr<Flight> flight_;
  };

  // `cache` can be null, and then no job may have a key.
  Dispatcher(Pool& pool, Cache* cache, Metrics& metrics)
      : pool_(pool), cache_(cache), metrics_(metrics) {}

  // `task` is a serialized `task::Task` without a job. Equal tasks have equal keys; with
  // an empty key, nothing is shared or stored.
  std::shared_ptr<Ticket> Run(const JobContext& job, std::string task, Key key, Callback done);

  // As `Run`, but looks in the cache first, which can block.
  std::shared_ptr<Ticket> RunUnit(const JobContext& job, const task::Unit& unit, Callback done);

 private:
  std::shared_ptr<Ticket> Issue(const JobContext& job, std::string task, Key key, Callback done,
                                bool unit);
  void Board(const std::shared_ptr<Ticket>& ticket, bool unit);

  Pool& pool_;
  Cache* const cache_;
  Metrics& metrics_;
  Mutex mutex_;
  // A Split that has claimed its only unit is here under both keys.
  std::unordered_map<Key, std::weak_ptr<Flight>> flights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_DISPATCHER_H_
