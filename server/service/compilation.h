// One request on its way: the request cache, then Split, then its units side by side,
// each followed by its budgets, then, for EMIT_MLIR and EMIT_BUNDLE, Package.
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

// A compilation's way to its client. No call blocks, or calls the compilation.
class Responder {
 public:
  virtual ~Responder() = default;

  // A response with a result is the last.
  virtual void Send(std::vector<v1::CompileResponse> responses) = 0;

  // For the log: the target of one of the request's units.
  virtual void NoteTarget(const std::string& target) = 0;

  // Runs `function` soon, on a thread that may block for a moment.
  virtual void Post(std::function<void()> function) = 0;
};

class Compilation : public std::enable_shared_from_this<Compilation> {
 public:
  Compilation(Engine& engine, std::shared_ptr<Responder> responder)
      : engine_(engine), responder_(std::move(responder)) {}

  // Can block on the cache. A hit is answered before it returns.
  void Start(v1::CompileRequest request, std::string client);

  // Each stops the work. After `Cancel`, nothing more is sent.
  void Cancel();
  void Expire(Seconds timeout);

  HookExchange& hooks() { return hooks_; }

 private:
  using Ticket = std::shared_ptr<Dispatcher::Ticket>;

  // False if the request, or any of its units, is not there.
  bool AnswerFromCache();
  void OnSplit(const Product& split);
  void RunUnits(const EntryPtr& split);
  // `indexes` are those of equal units, which have one result.
  void OnUnit(const std::vector<int>& indexes, const Product& unit);
  void OnJudged(const std::vector<int>& indexes, Product unit);
  void FinishOrLocate(int index, const Product& unit);
  void RunLocate(int index, const task::Unit& unit, const task::TaskResult& first);
  // With null, the unit's diagnostics stay where they are.
  void OnLocated(int index, const task::TaskResult* located);
  void OnFinalUnit(int index, const Product& unit);
  void RunPackage(const task::Task& task);
  void OnPackage(const Product& package);
  v1::HookReply CallClient(v1::HookCall call);
  void Abort(v1::Outcome outcome, std::string_view stage, std::string message);

  // Wraps a handler so that it does not keep this alive.
  Dispatcher::Callback WeakCallback(std::function<void(Compilation&, const Product&)> handler);
  // False if the compilation has ended, which drops the ticket.
  bool Hold(Ticket ticket);

  // Takes in the outcome, diagnostics and timings. `unit` indexes the plan, if it is a unit's.
  void MergeResult(const Product& product, int unit = -1) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Explain(int index, const Product& unit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Deliver(const v1::Output& output, int index, const std::string& module, v1::CacheTier tier,
               bool remember) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Store() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(v1::Outcome outcome, std::string_view stage, std::string message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // False if it passes the output limit, which ends the compilation.
  bool CountOutput(uint64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailAtDeadline(Seconds timeout) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  const std::shared_ptr<Responder> responder_;
  HookExchange hooks_;
  // Set by `Start`, before any other event needs them.
  JobContext context_;
  Key key_;
  // A Package task follows the units.
  bool packaged_ = false;
  // The units' objects go to that task, and not to the client.
  bool embeds_objects_ = false;

  Mutex mutex_;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Ticket> tickets_ ABSL_GUARDED_BY(mutex_);
  ResponseBuilder out_ ABSL_GUARDED_BY(mutex_);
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
  // The request's under -1, and each unit's under its index.
  std::map<int, std::vector<v1::CacheKey>> explained_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::Timing> timings_ ABSL_GUARDED_BY(mutex_);
  // The request's own cache entry, as far as it is known. Null if there will be none.
  std::shared_ptr<cache::Entry> entry_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_COMPILATION_H_
