#include "server/service/dispatcher.h"

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "server/service/division.h"
#include "server/service/explain.h"

namespace kiln {

// One queued or running task, with the tickets that wait for it. The tickets own the flight, and
// the pool shares ownership while the task runs.
class Dispatcher::Flight final : public Work, public std::enable_shared_from_this<Flight> {
 public:
  Flight(const Ticket& first, bool cached)
      : Work(first.context_.job.bytes, first.task_),
        owner_(first.dispatcher_),
        context_(first.context_),
        key_(first.key_),
        stores_result_(cached) {}

  // Call these two with the dispatcher's mutex held.
  void AddTicket(const std::shared_ptr<Ticket>& ticket) {
    tickets_.push_back(ticket);
    ticket->flight_ = shared_from_this();
    ++live_tickets_;
  }
  void RemoveTicket() {
    if (--live_tickets_ > 0) return;
    abandoned_ = true;
    Unregister();
  }

  void QueueFor(const std::string& client) {
    {
      Lock lock(owner_.mutex_);
      if (!clients_.insert(client).second) return;
    }
    if (const auto pieces = division()) return pieces->QueueFor(client);
    owner_.pool_.Submit(client, shared_from_this());
  }

  // Null unless the task has divided its unit.
  std::shared_ptr<Division> division() const {
    Lock lock(owner_.mutex_);
    return division_;
  }

  bool is_complete() const { return is_complete_; }

  bool Abandoned() const override { return abandoned_; }
  bool ClaimsAnyUnit() const override { return context_.job.key.empty(); }
  bool HasClientHooks() const override { return context_.call_client != nullptr; }
  v1::HookReply CallClient(v1::HookCall call) override {
    return context_.call_client(std::move(call));
  }

  bool ClaimOnlyUnit(const task::Unit& unit) override {
    const Key key =
        ClaimsAnyUnit() ? Key() : TaskKey(context_.job.key, UnitTask(WithoutName(unit)));
    Cache::Found found = key.empty() ? Cache::Found() : owner_.cache_->Get(key);
    Lock lock(owner_.mutex_);
    if (found.entry) {
      owner_.cache_->CountSaved(*found.entry);
      claim_.cached = std::make_shared<Product>(Product{std::move(found.entry), key, found.tier});
      return false;
    }
    // Another flight may be compiling the unit, or may have finished it since the lookup above.
    if (!key.empty() && (unregistered_ || owner_.cache_->Peek(key) ||
                         !owner_.flights_.emplace(key, weak_from_this()).second)) {
      return false;
    }
    claim_ = {.key = key, .module = unit.module(), .target = unit.target()};
    return true;
  }

  bool CanRecall() const override { return !context_.assembly_scope.empty(); }

  std::optional<task::Assembled> Recall(std::string_view assembly) override {
    const Key& scope = context_.assembly_scope;
    const Key key = TaskKey(scope, assembly);
    const Cache::Found found = owner_.cache_->Get(key);
    AssemblyLookup assembly_lookup = {.missed_key = found.entry ? Key() : key};
    if (task::Assembly parts;
        context_.explain &&
        parts.ParseFromArray(assembly.data(), static_cast<int>(assembly.size()))) {
      assembly_lookup.explained = {
          ExplainKey("assembly", key, found.tier, "toolchain", scope, parts)};
    }
    Lock lock(owner_.mutex_);
    assembly_lookup_ = std::move(assembly_lookup);
    if (!found.entry) return std::nullopt;
    owner_.cache_->CountSaved(*found.entry);
    return found.entry->result().assembled();
  }

  void Finish(task::TaskResult result) override {
    owner_.metrics_.TaskRan(result);
    StoreAssembled(result.has_only_unit() ? *result.mutable_only_unit() : result);
    if (result.has_only_unit()) return FinishSplitAndUnit(std::move(result));
    if (task::Task own; IsDivided(result) && own.ParseFromString(task()) && own.has_unit()) {
      return Divide(std::move(*own.mutable_unit()), std::move(result), &Flight::Complete);
    }
    const Claim claim = this->claim();
    if (!claim.target.empty()) {
      // The worker died while compiling the claimed unit, so the errors belong to that unit.
      for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
        diagnostic.set_module(claim.module);
        diagnostic.set_target(claim.target);
      }
    }
    Product product = MakeProduct(std::move(result), {});
    product.only_unit = claim.cached;
    product.inner_keys = assembly_lookup().explained;
    Complete(std::move(product));
  }

 private:
  // What happened to a Split's only unit. Either it was found in the cache and `cached` is set, or
  // this flight compiles it and the other fields are set.
  struct Claim {
    std::shared_ptr<const Product> cached;
    Key key;
    std::string module;
    std::string target;
  };

  // The task's cache lookup for the assembler's output. After a miss, `missed_key` is the key under
  // which to store that output.
  struct AssemblyLookup {
    Key missed_key;
    std::vector<v1::CacheKey> explained;
  };

  AssemblyLookup assembly_lookup() const {
    Lock lock(owner_.mutex_);
    return assembly_lookup_;
  }

  void StoreAssembled(task::TaskResult& result) const {
    const Key key = assembly_lookup().missed_key;
    if (key.empty() || !result.has_assembled() || result.tainted()) return;
    auto entry = std::make_shared<cache::Entry>();
    entry->mutable_result()->mutable_assembled()->Swap(result.mutable_assembled());
    for (const v1::Timing& timing : result.timings()) {
      if (timing.stage() == StepName(Step::kAssemble)) entry->set_seconds(timing.seconds());
    }
    owner_.cache_->Put(key, entry);
  }

  Claim claim() const {
    Lock lock(owner_.mutex_);
    return claim_;
  }

  void FinishSplitAndUnit(task::TaskResult result) {
    task::TaskResult unit_result = std::move(*result.mutable_only_unit());
    const Product split = MakeProduct(std::move(result), {});
    const auto complete = [split](Flight& self, Product unit) {
      unit.key = self.claim().key;
      self.Store(unit);
      Product both = split;
      both.only_unit = std::make_shared<Product>(std::move(unit));
      self.Complete(std::move(both));
    };
    const task::Plan& plan = split.result().plan();
    if (IsDivided(unit_result) && plan.units_size() == 1) {
      return Divide(plan.units(0), std::move(unit_result), complete);
    }
    Product unit = MakeProduct(std::move(unit_result), {});
    unit.inner_keys = assembly_lookup().explained;
    complete(*this, std::move(unit));
  }

  // Compiles and joins the unit's pieces. Calls `joined` with the product of the whole unit, unless
  // every ticket has been destroyed by then.
  void Divide(task::Unit unit, task::TaskResult divided,
              std::function<void(Flight&, Product)> joined) {
    const auto division = std::make_shared<Division>(
        owner_, context_, std::move(unit), std::move(divided),
        [weak = weak_from_this(), joined = std::move(joined)](Product product) {
          if (const auto self = weak.lock()) joined(*self, std::move(product));
        });
    std::set<std::string> clients;
    {
      Lock lock(owner_.mutex_);
      division_ = division;
      clients = clients_;
    }
    for (const std::string& client : clients) division->QueueFor(client);
    division->Start();
  }

  void Store(const Product& product) const {
    if (!product.key.empty() && IsRepeatable(product.result())) {
      owner_.cache_->Put(product.key, product.entry);
    }
  }

  void Complete(Product product) {
    is_complete_ = true;
    product.key = key_;
    if (stores_result_) Store(product);
    std::vector<std::weak_ptr<Ticket>> tickets;
    // The division must be destroyed with no lock held, because it owns tickets, whose destructors
    // take the lock.
    std::shared_ptr<Division> division;
    {
      Lock lock(owner_.mutex_);
      Unregister();
      tickets.swap(tickets_);
      division.swap(division_);
    }
    for (const std::weak_ptr<Ticket>& waiting : tickets) {
      const std::shared_ptr<Ticket> ticket = waiting.lock();
      if (!ticket) continue;
      if (ticket->key_ == key_) {
        ticket->done_(product);
      } else if (product.only_unit) {
        ticket->done_(*product.only_unit);
      } else {
        // This ticket waits only for the claimed unit, which has no result. The Split may have
        // failed for an unrelated reason, so the unit is run as a separate task.
        owner_.AssignFlight(ticket, /*cached=*/true);
      }
    }
  }

  void Unregister() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (std::exchange(unregistered_, true)) return;
    owner_.flights_.erase(key_);
    owner_.flights_.erase(claim_.key);
  }

  Dispatcher& owner_;
  const JobContext context_;
  const Key key_;
  // Whether to store the result in the cache, provided that it is repeatable.
  const bool stores_result_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> is_complete_ = false;

  // Guarded by the dispatcher's mutex.
  Claim claim_;
  AssemblyLookup assembly_lookup_;
  std::vector<std::weak_ptr<Ticket>> tickets_;
  size_t live_tickets_ = 0;
  std::set<std::string> clients_;
  std::shared_ptr<Division> division_;
  bool unregistered_ = false;
};

Dispatcher::Ticket::Ticket(Dispatcher& dispatcher, JobContext context, std::string task, Key key,
                           Callback done)
    : dispatcher_(dispatcher),
      context_(std::move(context)),
      task_(std::make_shared<std::string>(std::move(task))),
      key_(std::move(key)),
      done_(std::move(done)) {}

Dispatcher::Ticket::~Ticket() {
  Lock lock(dispatcher_.mutex_);
  if (flight_) flight_->RemoveTicket();
}

std::shared_ptr<Dispatcher::Flight> Dispatcher::Ticket::flight() const {
  Lock lock(dispatcher_.mutex_);
  return flight_;
}

std::string_view Dispatcher::Ticket::stage() const {
  const std::shared_ptr<Flight> own = flight();
  if (!own || own->is_complete()) return "queue";
  const std::shared_ptr<Division> division = own->division();
  return division ? division->stage() : own->stage();
}

void Dispatcher::Ticket::QueueFor(const std::string& client) {
  if (const std::shared_ptr<Flight> own = flight()) own->QueueFor(client);
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::Run(const JobContext& context, std::string task,
                                                    Key key, Callback done) {
  std::shared_ptr<Ticket> ticket(
      new Ticket(*this, context, std::move(task), std::move(key), std::move(done)));
  AssignFlight(ticket, /*cached=*/false);
  return ticket;
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::RunCached(const JobContext& context,
                                                          std::string task, Callback done) {
  Key key = TaskKey(context.job.key, task);
  if (Cache::Found found = key.empty() ? Cache::Found() : cache_->Get(key); found.entry) {
    cache_->CountSaved(*found.entry);
    done({std::move(found.entry), std::move(key), found.tier});
    return nullptr;
  }
  std::shared_ptr<Ticket> ticket(
      new Ticket(*this, context, std::move(task), std::move(key), std::move(done)));
  AssignFlight(ticket, /*cached=*/true);
  return ticket;
}

void Dispatcher::AssignFlight(const std::shared_ptr<Ticket>& ticket, bool cached) {
  const Key& key = ticket->key_;
  std::shared_ptr<Flight> flight;
  EntryPtr finished;
  {
    Lock lock(mutex_);
    if (const auto found = flights_.find(key); found != flights_.end()) {
      flight = found->second.lock();
      metrics_.TaskShared();
    } else if (cached && !key.empty()) {
      // An equal task may have finished since the caller's lookup.
      finished = cache_->Peek(key);
    }
    if (!flight && !finished) {
      flight = std::make_shared<Flight>(*ticket, cached);
      if (!key.empty()) flights_[key] = flight;
    }
    if (flight) flight->AddTicket(ticket);
  }
  if (finished) return ticket->done_({std::move(finished), key, v1::CACHE_MEMORY});
  flight->QueueFor(ticket->context_.client);
}

}  // namespace kiln
