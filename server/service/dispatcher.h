// Sits between requests and the pool. Identical tasks that are in flight at the same time share one
// run, called a flight. The results of units, pieces and assembler runs are stored in the cache. A
// unit that is divided into pieces stays in flight until they have been joined, so callers only
// ever see the result of the whole unit.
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
  // The job's `KeyScopes::task`. If it is empty, the job's tasks are neither cached nor shared.
  Key key;
};

// The context that all tasks of one request share.
struct JobContext {
  SerializedJob job;
  // The job that pieces run with, which holds only the server's limits.
  SerializedJob piece_job;
  // See `KeyScopes::request` and `KeyScopes::assembly`.
  Key request_scope;
  Key assembly_scope;
  // Whether a policy has hooks at OBJECT, in which case each unit needs a Judge task.
  bool has_object_rules = false;
  // See `v1::CompileRequest::explain`.
  bool explain = false;
  // The client under whose name the tasks wait in the fair queue.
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

  // Represents one caller's interest in a task. The task is stopped when its last ticket is
  // destroyed. A ticket's callback can still run just after the ticket has been destroyed.
  class Ticket {
   public:
    ~Ticket();
    // Returns the task's current stage, spelled as in `Diagnostic.stage`, or "queue" if the task is
    // not running.
    std::string_view stage() const;
    // Also queues the task under `client`, so that it starts at the earliest turn of any of its
    // clients.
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

  // `cache` may be null, in which case no job may have a key.
  Dispatcher(Pool& pool, Cache* cache, Metrics& metrics)
      : pool_(pool), cache_(cache), metrics_(metrics) {}

  // Runs `task`, a serialized `task::Task` without a job. Tasks with the same key share one run. A
  // task with an empty key is never shared.
  std::shared_ptr<Ticket> Run(const JobContext& context, std::string task, Key key, Callback done);

  // Like `Run`, but first looks in the cache, which can block, and afterwards stores a repeatable
  // result there. On a hit, calls `done` at once and returns null.
  std::shared_ptr<Ticket> RunCached(const JobContext& context, std::string task, Callback done);

 private:
  // Adds the ticket to the flight that has the same key, or starts a new flight for it.
  void AssignFlight(const std::shared_ptr<Ticket>& ticket, bool cached);

  Pool& pool_;
  Cache* const cache_;
  Metrics& metrics_;
  Mutex mutex_;
  // The flights in progress, by key. A Split task that also compiles its only unit is listed under
  // both the request's key and the unit's.
  std::unordered_map<Key, std::weak_ptr<Flight>> flights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_DISPATCHER_H_
