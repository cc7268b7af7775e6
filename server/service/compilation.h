// Drives one request from start to finish. It looks the request up in the cache, runs the Split
// task, compiles the units in parallel, and checks each unit against its budgets. For EMIT_MLIR and
// EMIT_BUNDLE it then runs the Package task.
//
// Threading: a compilation has no thread. Events reach it on the threads of gRPC and of
// the pool, and all methods are thread-safe. It never waits for the client to read.
#ifndef KILN_SERVER_SERVICE_COMPILATION_H_
#define KILN_SERVER_SERVICE_COMPILATION_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/base/mutex.h"
#include "server/service/dispatcher.h"
#include "server/service/engine.h"
#include "server/service/hook_exchange.h"
#include "server/service/response_builder.h"

namespace kiln {

// The interface through which a compilation talks to its client. No method may block or call back
// into the compilation.
class Responder {
 public:
  virtual ~Responder() = default;

  // Queues responses for the client. A response that has a result is the last of the call.
  virtual void Send(std::vector<v1::CompileResponse> responses) = 0;

  // Records the target of one of the request's units, for the log.
  virtual void NoteTarget(const std::string& target) = 0;

  // Runs `function` soon, on a thread that may block for a moment.
  virtual void Post(std::function<void()> function) = 0;
};

class Compilation : public std::enable_shared_from_this<Compilation> {
 public:
  Compilation(Engine& engine, std::shared_ptr<Responder> responder)
      : engine_(engine), responder_(std::move(responder)) {}

  // May block on a cache lookup. On a cache hit, the request is answered before this returns.
  void Start(v1::CompileRequest request, std::string client);

  // Both stop the work. `Cancel` sends nothing more to the client; `Expire` sends a result.
  void Cancel();
  void Expire(Seconds timeout);

  HookExchange& hooks() { return hooks_; }

 private:
  using Ticket = std::shared_ptr<Dispatcher::Ticket>;

  // Returns false if the cache lacks the request's entry or the entry of any of its units.
  bool AnswerFromCache();
  void OnSplit(const Product& split);
  void RunUnits(const EntryPtr& split);
  // `indexes` lists identical units of the plan, which share the one result `unit`.
  void OnUnit(const std::vector<int>& indexes, const Product& unit);
  void OnJudged(const std::vector<int>& indexes, Product unit);
  void FinishOrLocate(int index, const Product& unit);
  void RunLocate(int index, const task::Unit& unit, const task::TaskResult& first);
  // `located` is the result of the Locate task. If it is null, the unit's diagnostics keep their
  // original locations.
  void OnLocated(int index, const task::TaskResult* located);
  void OnFinalUnit(int index, const Product& unit);
  void RunPackage(const task::Task& task);
  void OnPackage(const Product& package);
  v1::HookReply CallClient(v1::HookCall call);
  void Abort(v1::Outcome outcome, std::string_view stage, std::string message);

  // Wraps a handler so that it does not keep this compilation alive.
  Dispatcher::Callback WeakCallback(std::function<void(Compilation&, const Product&)> handler);
  // Keeps the ticket so that its task goes on running. If the compilation has already ended, drops
  // the ticket and returns false.
  bool KeepTicket(Ticket ticket);

  // Adds a task's outcome, diagnostics and timings to those of the request. `unit` is the unit's
  // index in the plan, or -1 if the task does not belong to a unit.
  void MergeResult(const Product& product, int unit = -1) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Explain(int index, const Product& unit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver(const v1::Output& output, int index, const std::string& module, v1::CacheTier tier,
               bool store_in_entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StoreRequestEntry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(v1::Outcome outcome, std::string_view stage, std::string message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Adds `bytes` to the total size of the outputs. If that exceeds the limit, ends the compilation
  // and returns false.
  bool CountOutput(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailAtDeadline(Seconds timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  const std::shared_ptr<Responder> responder_;
  HookExchange hooks_;
  // These are set by `Start` before any other event can read them, and so need no lock.
  JobContext context_;
  Key key_;
  // Whether a Package task runs after the units.
  bool packaged_ = false;
  // Whether the units' objects go to the Package task instead of to the client.
  bool embeds_objects_ = false;

  Mutex mutex_;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Ticket> tickets_ ABSL_GUARDED_BY(mutex_);
  ResponseBuilder responses_ ABSL_GUARDED_BY(mutex_);
  EntryPtr split_ ABSL_GUARDED_BY(mutex_);
  std::vector<Product> units_ ABSL_GUARDED_BY(mutex_);
  size_t units_left_ ABSL_GUARDED_BY(mutex_) = 0;
  // The units that wait for a Locate task, by their index.
  std::map<int, Product> unlocated_ ABSL_GUARDED_BY(mutex_);
  bool is_locating_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t output_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t packaged_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::Outcome outcome_ ABSL_GUARDED_BY(mutex_) = v1::OUTCOME_SUCCESS;
  std::map<std::string, bool> missing_files_ ABSL_GUARDED_BY(mutex_);
  std::map<int, v1::RejectedUnit> rejected_ ABSL_GUARDED_BY(mutex_);
  // The explanations of the cache keys, by unit index. The request's own key is at index -1.
  std::map<int, std::vector<v1::CacheKey>> explained_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::Timing> timings_ ABSL_GUARDED_BY(mutex_);
  // The cache entry that is being built for the whole request. Null if the request will not be
  // cached.
  std::shared_ptr<cache::Entry> entry_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_COMPILATION_H_
