#include "server/service/compilation.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/compiler/locate/location_table.h"
#include "server/service/explain.h"

namespace kiln {
namespace {

// Returns the diagnostics of `result`. For a unit, fills in this request's source locations and the
// unit's module and target, which the cached result does not hold.
task::TaskResult ResolveDiagnostics(const task::TaskResult& result, const task::Plan& plan,
                                    int unit) {
  task::TaskResult located;
  *located.mutable_diagnostics() = result.diagnostics();
  if (unit < 0) return located;
  if (unit < plan.locations_size()) ResolveLocations(plan.locations(unit), located);
  for (v1::Diagnostic& diagnostic : *located.mutable_diagnostics()) {
    diagnostic.set_module(plan.units(unit).module());
    if (diagnostic.target().empty()) diagnostic.set_target(plan.units(unit).target());
  }
  return located;
}

task::Task PackageTask(const task::Plan& plan, const std::vector<Product>& units) {
  task::Task task;
  task::Package& package = *task.mutable_package();
  package.set_host(plan.host());
  for (const Product& unit : units) {
    for (const v1::Output& output : unit.result().outputs()) {
      if (!IsDump(output)) package.add_objects(output.data());
    }
  }
  *package.mutable_bundles() = plan.bundles();
  for (task::Bundle& bundle : *package.mutable_bundles()) {
    for (const uint32_t index : bundle.units())
      *bundle.add_parts() = units[index].result().bundle_part();
  }
  return task;
}

}  // namespace

void Compilation::Start(v1::CompileRequest request, std::string client) {
  embeds_objects_ = request.options().emit() == v1::EMIT_MLIR;
  packaged_ = embeds_objects_ || request.options().emit() == v1::EMIT_BUNDLE;
  const bool has_hooks = !request.client_hooks().empty();
  context_ = engine_.MakeJob(request);
  task::Task split;
  split.mutable_split()->mutable_input()->Swap(request.mutable_input());
  split.mutable_split()->mutable_targets()->Swap(request.mutable_targets());
  std::string task = split.SerializeAsString();
  key_ = TaskKey(context_.request_scope, task);
  if (!key_.empty()) {
    std::vector<v1::CacheKey> explained;
    if (context_.explain) {
      explained = {ExplainRequest(key_, engine_.cache()->Get(key_).tier,
                                  engine_.toolchain().fingerprint(), *context_.job.bytes + task)};
    } else if (AnswerFromCache()) {
      return;
    }
    Lock lock(mutex_);
    if (context_.explain) explained_[-1] = std::move(explained);
    entry_ = std::make_shared<cache::Entry>();
  }
  context_.client = std::move(client);
  if (has_hooks) {
    context_.call_client = [weak = weak_from_this()](v1::HookCall call) {
      if (const auto self = weak.lock()) return self->CallClient(std::move(call));
      v1::HookReply reply;
      reply.set_reject("the client has gone");
      return reply;
    };
  }
  context_.post = [weak = weak_from_this()](std::function<void()> function) {
    if (const auto self = weak.lock()) return self->responder_->Post(std::move(function));
    // This request is gone, but another request still waits for a task that this one started.
    function();
  };
  KeepTicket(engine_.dispatcher().Run(context_, std::move(task), key_,
                                      WeakCallback(&Compilation::OnSplit)));
}

bool Compilation::AnswerFromCache() {
  Cache& cache = *engine_.cache();
  const Cache::Found request = cache.Get(key_);
  if (!request.entry) return false;
  std::vector<Cache::Found> units;
  for (const cache::Entry::Unit& unit : request.entry->units()) {
    units.push_back(unit.key().empty() ? Cache::Found{.tier = request.tier}
                                       : cache.Get(unit.key()));
    if (units.back().tier == v1::CACHE_MISS) return false;
  }
  Lock lock(mutex_);
  if (ended_) return true;
  cache.CountSaved(*request.entry);
  const task::TaskResult& result = request.entry->result();
  outcome_ = result.outcome();
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) responses_.Add(diagnostic);
  for (const v1::RejectedUnit& unit : request.entry->rejected())
    rejected_[static_cast<int>(unit.index())] = unit;
  for (int i = 0; i < request.entry->units_size(); ++i) {
    const cache::Entry::Unit& unit = request.entry->units(i);
    responder_->NoteTarget(unit.target());
    if (!packaged_) cache.Count(units[i].tier);
    if (!units[i].entry) continue;
    for (const v1::Output& output : units[i].entry->result().outputs())
      responses_.Add(output, i, unit.module(), units[i].tier);
  }
  if (packaged_) cache.Count(request.tier);
  for (const v1::Output& output : result.outputs())
    responses_.Add(output, output.index(), output.module(), request.tier);
  Finish();
  return true;
}

void Compilation::OnSplit(const Product& split) {
  const int count = split.result().plan().units_size();
  {
    Lock lock(mutex_);
    if (ended_) return;
    split_ = split.entry;
    for (const task::Unit& unit : split.result().plan().units())
      responder_->NoteTarget(unit.target());
    MergeResult(split);
    if (outcome_ != v1::OUTCOME_SUCCESS || (count == 0 && !packaged_)) return Finish();
    units_.resize(count);
    units_left_ = count;
    if (count > 1) responder_->Send(responses_.Take());
  }
  if (count == 0) return RunPackage(PackageTask(split.result().plan(), {}));
  if (count == 1 && split.only_unit) return OnUnit({0}, *split.only_unit);
  // This is a pool thread. Cache lookups can block, and would leave its worker idle.
  responder_->Post([self = shared_from_this(), plan = split.entry] { self->RunUnits(plan); });
}

void Compilation::RunUnits(const EntryPtr& split) {
  const task::Plan& plan = split->result().plan();
  std::vector<std::string> tasks;
  tasks.reserve(plan.units_size());
  // Identical units are compiled once. The element for the first of them lists the indexes of all;
  // the elements for the others stay empty.
  std::vector<std::vector<int>> equal_units(plan.units_size());
  std::unordered_map<std::string_view, int> first_index_of;
  for (int i = 0; i < plan.units_size(); ++i) {
    // With client hooks, identical units are not merged, because the hooks must see each unit under
    // its own name.
    const bool is_hooked = context_.call_client != nullptr;
    tasks.push_back(UnitTask(is_hooked ? plan.units(i) : WithoutName(plan.units(i))));
    const int first = is_hooked ? i : first_index_of.emplace(tasks.back(), i).first->second;
    equal_units[first].push_back(i);
    if (first != i) std::string().swap(tasks.back());
  }
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (equal_units[i].empty()) continue;
    auto done =
        WeakCallback([indexes = std::move(equal_units[i])](Compilation& self, const Product& unit) {
          self.OnUnit(indexes, unit);
        });
    if (!KeepTicket(engine_.dispatcher().RunCached(context_, std::move(tasks[i]), std::move(done))))
      return;
  }
}

void Compilation::OnUnit(const std::vector<int>& indexes, const Product& unit) {
  if (!context_.has_object_rules || unit.result().unjudged_kernels().empty())
    return OnJudged(indexes, unit);
  task::Task task;
  *task.mutable_judge()->mutable_kernels() = unit.result().unjudged_kernels();
  {
    Lock lock(mutex_);
    if (ended_) return;
    *task.mutable_judge()->mutable_unit() = split_->result().plan().units(indexes.front());
  }
  // The Judge task has no key. Its verdict is cached only as part of the whole request, so a cache
  // hit on a unit can never skip the check.
  KeepTicket(engine_.dispatcher().Run(
      context_, task.SerializeAsString(), {},
      WeakCallback([indexes, unit](Compilation& self, const Product& verdict) {
        self.OnJudged(indexes, ApplyVerdict(unit, verdict));
      })));
}

void Compilation::OnJudged(const std::vector<int>& indexes, Product unit) {
  for (const int index : indexes) {
    FinishOrLocate(index, unit);
    // Identical units were compiled once, so only the first reports the timings and keys.
    unit.timings.clear();
    unit.inner_keys.clear();
  }
}

// Locate tasks start only when every unit has its result, so that they never delay a compile.
void Compilation::FinishOrLocate(int index, const Product& unit) {
  const bool is_final = unit.result().second_attempt() == task::NO_SECOND_ATTEMPT;
  if (is_final) OnFinalUnit(index, unit);
  Lock lock(mutex_);
  if (!is_final) unlocated_[index] = unit;
  if (ended_ || unlocated_.empty() || unlocated_.size() < units_left_ ||
      std::exchange(is_locating_, true))
    return;
  responder_->Post([self = shared_from_this(), plan = split_, units = unlocated_] {
    for (const auto& [index, unit] : units)
      self->RunLocate(index, plan->result().plan().units(index), unit.result());
  });
}

void Compilation::RunLocate(int index, const task::Unit& unit, const task::TaskResult& first) {
  task::Task task;
  *task.mutable_locate()->mutable_unit() = context_.call_client ? unit : WithoutName(unit);
  task.mutable_locate()->set_how(first.second_attempt());
  *task.mutable_locate()->mutable_diagnostics() = first.diagnostics();
  KeepTicket(engine_.dispatcher().RunCached(
      context_, task.SerializeAsString(),
      WeakCallback([index](Compilation& self, const Product& located) {
        self.OnLocated(index, &located.result());
      })));
}

void Compilation::OnLocated(int index, const task::TaskResult* located) {
  Product unit;
  {
    Lock lock(mutex_);
    auto waiting = unlocated_.extract(index);
    if (waiting.empty()) return;
    unit = std::move(waiting.mapped());
    // A Locate task that ran to its end reports failure exactly when one of the diagnostics is an
    // error. Any other outcome means that it was stopped or crashed.
    if (located != nullptr &&
        located->outcome() == std::min(unit.result().outcome(), v1::OUTCOME_FAILED)) {
      auto entry = std::make_shared<cache::Entry>(*unit.entry);
      *entry->mutable_result()->mutable_diagnostics() = located->diagnostics();
      unit.entry = std::move(entry);
      if (located->tainted()) entry_.reset();
    } else {
      // Do not cache the request, because a later attempt may succeed in locating the diagnostics.
      entry_.reset();
    }
  }
  OnFinalUnit(index, unit);
}

void Compilation::OnFinalUnit(int index, const Product& unit) {
  task::Task package;
  {
    Lock lock(mutex_);
    if (ended_) return;
    if (!key_.empty()) engine_.cache()->Count(unit.tier);
    MergeResult(unit, index);
    if (context_.explain) Explain(index, unit);
    const task::Unit& planned = split_->result().plan().units(index);
    if (!unit.result().rejected_kernels().empty()) {
      v1::RejectedUnit& rejected = rejected_[index];
      rejected.set_index(index);
      rejected.set_module(planned.module());
      rejected.set_target(planned.target());
      *rejected.mutable_kernels() = unit.result().rejected_kernels();
    }
    // Objects that wait for the Package task count towards the output limit, until that task's
    // output replaces them.
    packaged_bytes_ += unit.result().bundle_part().object().size();
    if (!CountOutput(0)) return;
    for (const v1::Output& output : unit.result().outputs()) {
      const bool is_embedded = embeds_objects_ && !IsDump(output);
      if (is_embedded) packaged_bytes_ += output.data().size();
      if (!CountOutput(is_embedded ? 0 : output.data().size())) return;
      if (is_embedded) continue;
      Deliver(output, index, planned.module(), unit.tier, packaged_ || unit.key.empty());
    }
    units_[index] = {packaged_ ? unit.entry : nullptr, unit.key, unit.tier};
    // A unit that was stopped at a limit ends the request, because each remaining unit could take
    // just as long.
    if (unit.result().tainted() && unit.result().outcome() == v1::OUTCOME_LIMIT) return Finish();
    if (--units_left_ > 0) return responder_->Send(responses_.Take());
    if (!packaged_ || outcome_ != v1::OUTCOME_SUCCESS) return Finish();
    responder_->Send(responses_.Take());
    package = PackageTask(split_->result().plan(), units_);
    packaged_bytes_ = 0;
  }
  RunPackage(package);
}

void Compilation::RunPackage(const task::Task& task) {
  std::string bytes = task.SerializeAsString();
  Key key = TaskKey(context_.job.key, bytes);
  KeepTicket(engine_.dispatcher().Run(context_, std::move(bytes), std::move(key),
                                      WeakCallback(&Compilation::OnPackage)));
}

void Compilation::OnPackage(const Product& package) {
  Lock lock(mutex_);
  if (ended_) return;
  MergeResult(package);
  // The output counts as a cache hit only if every unit was a hit. It then reports the slowest tier
  // that any unit came from.
  v1::CacheTier tier = v1::CACHE_MISS;
  for (const Product& unit : units_) tier = std::max(tier, unit.tier);
  if (std::ranges::count(units_, v1::CACHE_MISS, &Product::tier) > 0) tier = v1::CACHE_MISS;
  for (const v1::Output& output : package.result().outputs()) {
    if (!CountOutput(output.data().size())) return;
    Deliver(output, static_cast<int>(output.index()), output.module(), tier,
            /*store_in_entry=*/true);
  }
  Finish();
}

v1::HookReply Compilation::CallClient(v1::HookCall call) {
  call.set_id(hooks_.Open());
  call.set_max_reply_bytes(engine_.options().max_request_bytes);
  {
    Lock lock(mutex_);
    if (!ended_) {
      responses_.Add(call);
      responder_->Send(responses_.Take());
    }
  }
  const Seconds limit = engine_.options().max_hook_time;
  const Clock::time_point deadline = After(limit);
  if (auto reply = hooks_.Await(call.id(), deadline)) return std::move(*reply);
  const bool late = Clock::now() >= deadline;
  v1::HookReply reply;
  reply.set_reject(late ? absl::StrCat("the client's hook gave no answer within ", limit.count(),
                                       " s; speed it up, or raise kilnd's --max-hook-seconds")
                        : "the client closed its side of the call without answering a hook");
  Abort(late ? v1::OUTCOME_LIMIT : v1::OUTCOME_FAILED, Stage_Name(call.stage()), reply.reject());
  return reply;
}

void Compilation::Cancel() {
  Lock lock(mutex_);
  ended_ = true;
  tickets_.clear();
  hooks_.Close();
}

void Compilation::Expire(Seconds timeout) {
  std::vector<int> unlocated;
  {
    Lock lock(mutex_);
    if (!is_locating_ || unlocated_.empty()) return FailAtDeadline(timeout);
    for (const auto& [index, unit] : unlocated_) unlocated.push_back(index);
  }
  // Only Locate tasks are left. They just improve the locations of diagnostics, so the request
  // finishes without them instead of failing.
  for (const int index : unlocated) OnLocated(index, nullptr);
}

void Compilation::FailAtDeadline(Seconds timeout) {
  if (ended_) return;
  // Tickets are stored in the order of the plan. Report the stage of the last one that is running.
  std::string_view stage = "queue";
  const size_t first = split_ ? 1 : 0;
  for (size_t i = first; i < tickets_.size(); ++i) {
    if (tickets_[i]->stage() != "queue") stage = tickets_[i]->stage();
  }
  Fail(v1::OUTCOME_LIMIT, stage,
       absl::StrCat("the compile ran past its deadline, a time limit of ", timeout.count(),
                    " s, in stage '", std::string(stage),
                    "'; raise --timeout, which is the request's timeout_seconds"));
  Finish();
}

void Compilation::Abort(v1::Outcome outcome, std::string_view stage, std::string message) {
  Lock lock(mutex_);
  if (ended_) return;
  Fail(outcome, stage, std::move(message));
  Finish();
}

Dispatcher::Callback Compilation::WeakCallback(
    std::function<void(Compilation&, const Product&)> handler) {
  return [weak = weak_from_this(), handler = std::move(handler)](const Product& product) {
    if (const auto self = weak.lock()) handler(*self, product);
  };
}

bool Compilation::KeepTicket(Ticket ticket) {
  Lock lock(mutex_);
  if (ticket && !ended_) tickets_.push_back(std::move(ticket));
  return !ended_;
}

void Compilation::MergeResult(const Product& product, int unit) {
  const task::TaskResult& result = product.result();
  // The outcomes are declared from best to worst, so this keeps the worst so far.
  outcome_ = std::clamp(result.outcome(), outcome_, v1::OUTCOME_CRASHED);
  if (!IsRepeatable(result)) entry_.reset();
  const task::TaskResult located = ResolveDiagnostics(result, split_->result().plan(), unit);
  for (const v1::Diagnostic& diagnostic : located.diagnostics()) {
    if (!responses_.Add(diagnostic)) entry_.reset();
    if (entry_) *entry_->mutable_result()->add_diagnostics() = diagnostic;
  }
  for (const v1::MissingFile& file : result.missing_files()) {
    missing_files_.emplace(file.name(), true).first->second &= file.identity_only();
  }
  for (const v1::Timing& timing : product.timings) {
    const auto sum = std::ranges::find(timings_, timing.stage(), &v1::Timing::stage);
    if (sum == timings_.end()) {
      timings_.push_back(timing);
    } else {
      sum->set_seconds(sum->seconds() + timing.seconds());
    }
  }
  if (product.verdict) MergeResult({.entry = product.verdict}, unit);
}

void Compilation::Explain(int index, const Product& unit) {
  const task::Unit& planned = split_->result().plan().units(index);
  std::vector<v1::CacheKey>& keys = explained_[index] = unit.inner_keys;
  if (const Key& scope = context_.job.key; !scope.empty()) {
    const task::Unit keyed = WithoutName(planned);
    keys.insert(keys.begin(), ExplainKey("unit", TaskKey(scope, UnitTask(keyed)), unit.tier,
                                         "request less input, targets and budgets", scope, keyed));
  }
  for (v1::CacheKey& key : keys) {
    key.set_module(planned.module());
    key.set_target(planned.target());
  }
}

void Compilation::Deliver(const v1::Output& output, int index, const std::string& module,
                          v1::CacheTier tier, bool store_in_entry) {
  responses_.Add(output, index, module, tier);
  if (!store_in_entry || !entry_) return;
  v1::Output& stored = *entry_->mutable_result()->add_outputs() = output;
  stored.set_index(index);
  stored.set_module(module);
}

void Compilation::Fail(v1::Outcome outcome, std::string_view stage, std::string message) {
  outcome_ = std::max(outcome_, outcome);
  entry_.reset();
  v1::Diagnostic error;
  error.set_severity(v1::ERROR);
  error.set_stage(std::string(stage));
  error.set_message(std::move(message));
  responses_.Add(error);
}

bool Compilation::CountOutput(uint64_t bytes) {
  const uint64_t limit = engine_.options().max_output_bytes;
  output_bytes_ += bytes;
  if (output_bytes_ + packaged_bytes_ <= limit) return true;
  Fail(v1::OUTCOME_LIMIT, "package",
       absl::StrCat("the outputs are larger than the server's limit of ", limit,
                    " bytes; split the input, or raise kilnd's --max-output-size"));
  Finish();
  return false;
}

void Compilation::StoreRequestEntry() {
  entry_->mutable_result()->set_outcome(outcome_);
  entry_->set_seconds(TotalSeconds(timings_));
  for (const auto& [index, unit] : rejected_) *entry_->add_rejected() = unit;
  for (const Product& unit : units_) {
    const task::Unit& planned = split_->result().plan().units(entry_->units_size());
    cache::Entry::Unit& stored = *entry_->add_units();
    if (!packaged_) stored.set_key(unit.key);
    stored.set_module(planned.module());
    stored.set_target(planned.target());
  }
  engine_.cache()->Put(key_, entry_);
}

void Compilation::Finish() {
  ended_ = true;
  for (const auto& [index, unit] : std::exchange(unlocated_, {})) MergeResult(unit, index);
  if (outcome_ != v1::OUTCOME_SUCCESS && !responses_.has_error()) {
    Fail(outcome_, "package", "the compiler failed without giving a reason");
  }
  if (entry_) StoreRequestEntry();
  v1::Result result;
  result.set_outcome(outcome_);
  for (v1::Timing& timing : timings_) *result.add_timings() = std::move(timing);
  for (const auto& [name, identity_only] : missing_files_) {
    v1::MissingFile& file = *result.add_missing_files();
    file.set_name(name);
    file.set_identity_only(identity_only);
  }
  for (auto& [index, unit] : rejected_) *result.add_rejected() = std::move(unit);
  for (auto& [index, keys] : explained_) {
    for (v1::CacheKey& key : keys) *result.add_cache_keys() = std::move(key);
  }
  responses_.Finish(std::move(result));
  responder_->Send(responses_.Take());
  tickets_.clear();
  units_.clear();
  hooks_.Close();
}

}  // namespace kiln
