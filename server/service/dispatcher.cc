#include "server/service/dispatcher.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

std::string UnitTask(const task::Unit& unit) {
  task::Task task;
  *task.mutable_unit() = unit;
  return task.SerializeAsString();
}

bool IsError(const v1::Diagnostic& diagnostic) { return diagnostic.severity() == v1::ERROR; }

Product MakeProduct(task::TaskResult result, Key key) {
  // Whatever a worker says, an error is never a success.
  if (result.outcome() == v1::OUTCOME_SUCCESS ? std::ranges::any_of(result.diagnostics(), IsError)
                                              : result.outcome() == v1::OUTCOME_UNSPECIFIED) {
    result.set_outcome(v1::OUTCOME_FAILED);
  }
  std::vector<v1::Timing> timings(result.timings().begin(), result.timings().end());
  delete result.release_only_unit();
  google::protobuf::RepeatedPtrField<v1::Timing>().Swap(result.mutable_timings());
  auto entry = std::make_shared<cache::Entry>();
  *entry->mutable_result() = std::move(result);
  return {.entry = std::move(entry), .key = std::move(key), .timings = std::move(timings)};
}

}  // namespace

// One task on its way, and the tickets that wait for it.
class Dispatcher::Flight final : public Work, public std::enable_shared_from_this<Flight> {
 public:
  Flight(const Ticket& first, bool unit)
      : Work(first.job_.bytes, first.task_),
        owner_(first.dispatcher_),
        job_key_(first.job_.key),
        key_(first.key_),
        is_unit_(unit),
        call_client_(first.job_.call_client) {}

  // Both need the dispatcher's mutex.
  void Join(const std::shared_ptr<Ticket>& ticket) {
    tickets_.push_back(ticket);
    ticket->flight_ = shared_from_this();
    ++interested_;
  }
  void Leave() {
    if (--interested_ > 0) return;
    abandoned_ = true;
    Unlist();
  }

  bool Abandoned() const override { return abandoned_; }
  bool ClaimsAnyUnit() const override { return job_key_.empty(); }
  v1::HookReply CallClient(v1::HookCall call) override { return call_client_(std::move(call)); }

  bool ClaimOnlyUnit(const task::Unit& unit) override {
    const Key key = ClaimsAnyUnit() ? Key() : TaskKey(job_key_, UnitTask(unit));
    Cache::Found found = key.empty() ? Cache::Found() : owner_.cache_->Get(key);
    Lock lock(owner_.mutex_);
    if (found.entry) {
      claim_.cached = std::make_shared<Product>(Product{std::move(found.entry), key, found.tier});
      return false;
    }
    // Another flight may have the unit, or may have landed since the lookup.
    if (!key.empty() && (unlisted_ || owner_.cache_->Peek(key) ||
                         !owner_.flights_.emplace(key, weak_from_this()).second)) {
      return false;
    }
    claim_ = {.key = key, .module = unit.module(), .target = unit.target()};
    return true;
  }

  void Finish(task::TaskResult result) override {
    Claim claim;
    {
      Lock lock(owner_.mutex_);
      claim = claim_;
    }
    std::shared_ptr<const Product> only_unit = claim.cached;
    if (result.has_only_unit()) {
      only_unit =
          std::make_shared<Product>(MakeProduct(std::move(*result.mutable_only_unit()), claim.key));
      Store(*only_unit);
      owner_.metrics_.StagesRan(only_unit->timings);
    } else if (!claim.target.empty()) {
      // The worker died on the unit.
      for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
        diagnostic.set_module(claim.module);
        diagnostic.set_target(claim.target);
      }
    }
    Product product = MakeProduct(std::move(result), key_);
    product.only_unit = std::move(only_unit);
    if (is_unit_) Store(product);
    owner_.metrics_.TaskRan(product.timings);
    Deliver(product);
  }

 private:
  // What became of a Split's only unit: it was cached, or this flight compiles it.
  struct Claim {
    std::shared_ptr<const Product> cached;
    Key key;
    std::string module;
    std::string target;
  };

  void Store(const Product& unit) const {
    const task::TaskResult& result = unit.result();
    if (!unit.key.empty() && result.outcome() == v1::OUTCOME_SUCCESS && !result.tainted()) {
      owner_.cache_->Put(unit.key, unit.entry);
    }
  }

  void Deliver(const Product& product) {
    std::vector<std::weak_ptr<Ticket>> tickets;
    {
      Lock lock(owner_.mutex_);
      Unlist();
      tickets.swap(tickets_);
    }
    for (const std::weak_ptr<Ticket>& waiting : tickets) {
      const std::shared_ptr<Ticket> ticket = waiting.lock();
      if (!ticket) continue;
      if (ticket->key_ == key_) {
        ticket->done_(product);
      } else if (product.only_unit) {
        ticket->done_(*product.only_unit);
      } else {
        // It wanted only the unit, and the failure may belong to the rest of this input.
        owner_.Board(ticket, /*unit=*/true);
      }
    }
  }

  void Unlist() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (std::exchange(unlisted_, true)) return;
    owner_.flights_.erase(key_);
    owner_.flights_.erase(claim_.key);
  }

  Dispatcher& owner_;
  const Key job_key_;
  const Key key_;
  const bool is_unit_;
  const std::function<v1::HookReply(v1::HookCall)> call_client_;
  std::atomic<bool> abandoned_ = false;

  // Guarded by the dispatcher's mutex.
  Claim claim_;
  std::vector<std::weak_ptr<Ticket>> tickets_;
  size_t interested_ = 0;
  bool unlisted_ = false;
};

Dispatcher::Ticket::Ticket(Dispatcher& dispatcher, JobContext job, std::string task, Key key,
                           Callback done)
    : dispatcher_(dispatcher),
      job_(std::move(job)),
      task_(std::make_shared<std::string>(std::move(task))),
      key_(std::move(key)),
      done_(std::move(done)) {}

Dispatcher::Ticket::~Ticket() {
  Lock lock(dispatcher_.mutex_);
  if (flight_) flight_->Leave();
}

std::string_view Dispatcher::Ticket::stage() const {
  Lock lock(dispatcher_.mutex_);
  return flight_ ? flight_->stage() : "queue";
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::Run(const JobContext& job, std::string task,
                                                    Key key, Callback done) {
  return Issue(job, std::move(task), std::move(key), std::move(done), /*unit=*/false);
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::RunUnit(const JobContext& job,
                                                        const task::Unit& unit, Callback done) {
  std::string task = UnitTask(unit);
  Key key = job.key.empty() ? Key() : TaskKey(job.key, task);
  if (Cache::Found found = key.empty() ? Cache::Found() : cache_->Get(key); found.entry) {
    done({std::move(found.entry), std::move(key), found.tier});
    return nullptr;
  }
  return Issue(job, std::move(task), std::move(key), std::move(done), /*unit=*/true);
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::Issue(const JobContext& job, std::string task,
                                                      Key key, Callback done, bool unit) {
  std::shared_ptr<Ticket> ticket(
      new Ticket(*this, job, std::move(task), std::move(key), std::move(done)));
  Board(ticket, unit);
  return ticket;
}

void Dispatcher::Board(const std::shared_ptr<Ticket>& ticket, bool unit) {
  const Key& key = ticket->key_;
  std::shared_ptr<Flight> flight;
  EntryPtr landed;
  {
    Lock lock(mutex_);
    if (const auto found = flights_.find(key); found != flights_.end()) {
      flight = found->second.lock();
      metrics_.TaskShared();
    } else if (unit && !key.empty()) {
      // Its flight may have landed since the caller's lookup.
      landed = cache_->Peek(key);
    }
    if (!flight && !landed) {
      flight = std::make_shared<Flight>(*ticket, unit);
      if (!key.empty()) flights_[key] = flight;
    }
    if (flight) flight->Join(ticket);
  }
  if (landed) return ticket->done_({std::move(landed), key, v1::CACHE_MEMORY});
  pool_.Submit(ticket->job_.client, flight);
}

}  // namespace kiln
