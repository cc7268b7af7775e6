// Stands between requests and the pool: equal tasks in flight share one run, and the
// results of units, pieces and assemblers go into the cache. A unit that is divided stays in flight
// until its pieces have been joined, so callers only ever see its whole result.
//
// Threading: all methods are thread-safe. Callbacks run with no lock held, on a thread of
// the pool, inside `Run`, or inside a function given to `JobContext::post`.
#ifndef KILN_SERVER_SERVICE_DISPATCHER_H_
#define KILN_SERVER_SERVICE_DISPATCHER_H_

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "server/base/mutex.h"
#include "server/cache/cache.h"
#include "server/pool/pool.h"
#include "server/service/metrics.h"
#include "server/service/product.h"

namespace kiln {

struct SerializedJob {
  // A `task::Task` that holds only the job.
  std::shared_ptr<const std::string> bytes;
  // `KeyScopes::task`. Empty if its tasks neither use the cache nor share work.
  Key key;
};

// What the tasks of one request share.
struct JobContext {
  SerializedJob job;
  // The job that pieces run with, which holds only the server's limits.
  SerializedJob piece_job;
  // As in `KeyScopes`.
  Key request_scope;
  Key assembly_scope;
  // Whether its units need a Judge task.
  bool has_object_rules = false;
  // As in `v1::CompileRequest`.
  bool explain = false;
  // Whose turn in the queue its tasks take.
  std::string client;
  // Null for tasks that have no client hooks.
  std::function<v1::HookReply(v1::HookCall)> call_client;
  // Runs a function soon, on a thread that may wait for the cache.
  std::function<void(std::function<void()>)> post;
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
    // As in `Diagnostic.stage`. It is "queue" whenever the task is not running.
    std::string_view stage() const;
    // Lets the task start in this client's turn too, if that comes first.
    void QueueFor(const std::string& client);

   private:
    friend class Dispatcher;
    Ticket(Dispatcher& dispatcher, JobContext context, std::string task, Key key, Callback done);
    std::shared_ptr<Flight> flight() const;

    Dispatcher& dispatcher_;
    const JobContext context_;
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
  // an empty key, nothing is shared.
  std::shared_ptr<Ticket> Run(const JobContext& context, std::string task, Key key, Callback done);

  // As `Run`, but looks in the cache first, which can block, and stores a repeatable result there.
  // A hit gives no ticket.
  std::shared_ptr<Ticket> RunCached(const JobContext& context, std::string task, Callback done);

 private:
  // Gives the ticket to the flight that has its key, or to a new one.
  void AssignFlight(const std::shared_ptr<Ticket>& ticket, bool cached);

  Pool& pool_;
  Cache* const cache_;
  Metrics& metrics_;
  Mutex mutex_;
  // A Split that has claimed its only unit is here under both keys.
  std::unordered_map<Key, std::weak_ptr<Flight>> flights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_DISPATCHER_H_
