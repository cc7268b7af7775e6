#include "server/service/compilation.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/compiler/locate/location_table.h"

namespace kiln {
namespace {

bool IsDump(const v1::Output& output) { return output.dump_stage() != v1::STAGE_UNSPECIFIED; }

// A unit's diagnostics, with the lines of this request and the unit's names.
task::TaskResult Located(const task::TaskResult& result, const task::Plan& plan, int unit) {
  task::TaskResult located;
  *located.mutable_diagnostics() = result.diagnostics();
  if (unit < 0) return located;
  if (unit < plan.locations_size()) ResolveLocations(plan.locations(unit), located);
  for (v1::Diagnostic& diagnostic : *located.mutable_diagnostics()) {
    if (diagnostic.module().empty()) diagnostic.set_module(plan.units(unit).module());
    if (diagnostic.target().empty()) diagnostic.set_target(plan.units(unit).target());
  }
  return located;
}

task::Task PackageTask(const task::Plan& plan, const std::vector<Product>& units) {
  task::Task task;
  task.mutable_package()->set_host(plan.host());
  for (const Product& unit : units) {
    for (const v1::Output& output : unit.result().outputs()) {
      if (!IsDump(output)) task.mutable_package()->add_objects(output.data());
    }
  }
  return task;
}

}  // namespace

void Compilation::Start(v1::CompileRequest request, std::string client) {
  packaged_ = request.options().emit() == v1::EMIT_MLIR;
  const bool has_hooks = !request.client_hooks().empty();
  context_ = engine_.MakeJob(request);
  task::Task split;
  split.mutable_split()->mutable_input()->Swap(request.mutable_input());
  split.mutable_split()->mutable_targets()->Swap(request.mutable_targets());
  std::string task = split.SerializeAsString();
  if (!context_.job.key.empty()) {
    key_ = TaskKey(context_.job.key, task);
    if (AnswerFromCache()) return;
    Lock lock(mutex_);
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
    // Another request still wants a task that this one began.
    function();
  };
  Hold(engine_.dispatcher().Run(context_, std::move(task), key_,
                                WeakCallback(&Compilation::OnSplit)));
}

bool Compilation::AnswerFromCache() {
  Cache& cache = *engine_.cache();
  const Cache::Found request = cache.Get(key_);
  if (!request.entry) return false;
  std::vector<Cache::Found> units;
  for (const Key& key : request.entry->units()) {
    if (!units.emplace_back(cache.Get(key)).entry) return false;
  }
  Lock lock(mutex_);
  if (ended_) return true;
  const task::TaskResult& result = request.entry->result();
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) out_.Add(diagnostic);
  for (size_t i = 0; i < units.size(); ++i) {
    cache.Count(units[i].tier);
    for (const v1::Output& output : units[i].entry->result().outputs()) {
      out_.Add(output, i, units[i].tier);
    }
  }
  if (packaged_) cache.Count(request.tier);
  for (const v1::Output& output : result.outputs()) out_.Add(output, output.index(), request.tier);
  Finish();
  return true;
}

void Compilation::OnSplit(const Product& split) {
  const int count = split.result().plan().units_size();
  {
    Lock lock(mutex_);
    if (ended_) return;
    split_ = split.entry;
    MergeResult(split);
    if (outcome_ != v1::OUTCOME_SUCCESS || (count == 0 && !packaged_)) return Finish();
    units_.resize(count);
    units_left_ = count;
    if (count > 1) responder_->Send(out_.Take());
  }
  if (count == 0) return RunPackage(PackageTask(split.result().plan(), {}));
  if (count == 1 && split.only_unit) return OnUnit(0, *split.only_unit);
  // Lookups would keep this thread from its worker.
  responder_->Post([self = shared_from_this(), plan = split.entry] { self->RunUnits(plan); });
}

void Compilation::RunUnits(const EntryPtr& split) {
  const task::Plan& plan = split->result().plan();
  for (int i = 0; i < plan.units_size(); ++i) {
    auto done = WeakCallback([i](Compilation& self, const Product& unit) { self.OnUnit(i, unit); });
    if (!Hold(engine_.dispatcher().RunCached(context_, UnitTask(plan.units(i)), std::move(done))))
      return;
  }
}

// Second attempts wait until every unit has its result, so that they delay none.
void Compilation::OnUnit(int index, const Product& unit) {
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
  *task.mutable_locate()->mutable_unit() = unit;
  task.mutable_locate()->set_how(first.second_attempt());
  *task.mutable_locate()->mutable_diagnostics() = first.diagnostics();
  Hold(engine_.dispatcher().RunCached(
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
    // Its outcome is that of the diagnostics, unless the attempt itself was stopped or crashed.
    if (located != nullptr &&
        located->outcome() == std::min(unit.result().outcome(), v1::OUTCOME_FAILED)) {
      auto entry = std::make_shared<cache::Entry>(*unit.entry);
      *entry->mutable_result()->mutable_diagnostics() = located->diagnostics();
      unit.entry = std::move(entry);
    } else {
      // Another request may get further.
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
    if (!unit.result().rejected_kernels().empty()) {
      const task::Unit& planned = split_->result().plan().units(index);
      v1::RejectedUnit& rejected = rejected_[index];
      rejected.set_index(index);
      rejected.set_module(planned.module());
      rejected.set_target(planned.target());
      *rejected.mutable_kernels() = unit.result().rejected_kernels();
    }
    for (const v1::Output& output : unit.result().outputs()) {
      if (!CountOutput(output)) return;
      if (!packaged_ || IsDump(output)) Deliver(output, index, unit.tier, packaged_);
    }
    units_[index] = {packaged_ ? unit.entry : nullptr, unit.key, unit.tier};
    // A unit that was stopped at a limit ends the request, since each of the rest could take as
    // long.
    if (unit.result().tainted() && unit.result().outcome() == v1::OUTCOME_LIMIT) return Finish();
    if (--units_left_ > 0) return responder_->Send(out_.Take());
    if (!packaged_ || outcome_ != v1::OUTCOME_SUCCESS) return Finish();
    responder_->Send(out_.Take());
    package = PackageTask(split_->result().plan(), units_);
    for (const std::string& object : package.package().objects()) output_bytes_ -= object.size();
  }
  RunPackage(package);
}

void Compilation::RunPackage(const task::Task& task) {
  std::string bytes = task.SerializeAsString();
  Key key = context_.job.key.empty() ? Key() : TaskKey(context_.job.key, bytes);
  Hold(engine_.dispatcher().Run(context_, std::move(bytes), std::move(key),
                                WeakCallback(&Compilation::OnPackage)));
}

void Compilation::OnPackage(const Product& package) {
  Lock lock(mutex_);
  if (ended_) return;
  MergeResult(package);
  // The output is a hit if all of its objects were, in the slowest tier of any.
  v1::CacheTier tier = v1::CACHE_MISS;
  for (const Product& unit : units_) tier = std::max(tier, unit.tier);
  if (std::ranges::count(units_, v1::CACHE_MISS, &Product::tier) > 0) tier = v1::CACHE_MISS;
  for (const v1::Output& output : package.result().outputs()) {
    if (!CountOutput(output)) return;
    Deliver(output, 0, tier, /*remember=*/true);
  }
  Finish();
}

v1::HookReply Compilation::CallClient(v1::HookCall call) {
  call.set_id(hooks_.Open());
  call.set_max_reply_bytes(engine_.options().max_request_bytes);
  {
    Lock lock(mutex_);
    if (!ended_) {
      out_.Add(call);
      responder_->Send(out_.Take());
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
  // All that is left is to find better places for diagnostics, which is no reason to fail.
  for (const int index : unlocated) OnLocated(index, nullptr);
}

void Compilation::FailAtDeadline(Seconds timeout) {
  if (ended_) return;
  // Tickets come in the order of the plan, so the last that has started may be running.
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

bool Compilation::Hold(Ticket ticket) {
  Lock lock(mutex_);
  if (ticket && !ended_) tickets_.push_back(std::move(ticket));
  return !ended_;
}

void Compilation::MergeResult(const Product& product, int unit) {
  const task::TaskResult& result = product.result();
  // The outcomes are declared from best to worst.
  outcome_ = std::clamp(result.outcome(), outcome_, v1::OUTCOME_CRASHED);
  if (result.tainted()) entry_.reset();
  const task::TaskResult located = Located(result, split_->result().plan(), unit);
  for (const v1::Diagnostic& diagnostic : located.diagnostics()) {
    if (!out_.Add(diagnostic)) entry_.reset();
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
}

void Compilation::Deliver(const v1::Output& output, int index, v1::CacheTier tier, bool remember) {
  out_.Add(output, index, tier);
  if (remember && entry_) (*entry_->mutable_result()->add_outputs() = output).set_index(index);
}

void Compilation::Fail(v1::Outcome outcome, std::string_view stage, std::string message) {
  outcome_ = std::max(outcome_, outcome);
  v1::Diagnostic error;
  error.set_severity(v1::ERROR);
  error.set_stage(std::string(stage));
  error.set_message(std::move(message));
  out_.Add(error);
}

bool Compilation::CountOutput(const v1::Output& output) {
  const uint64_t limit = engine_.options().max_output_bytes;
  output_bytes_ += output.data().size();
  if (output_bytes_ <= limit) return true;
  Fail(v1::OUTCOME_LIMIT, "package",
       absl::StrCat("the outputs are larger than the server's limit of ", limit,
                    " bytes; split the input, or raise kilnd's --max-output-size"));
  Finish();
  return false;
}

void Compilation::Finish() {
  ended_ = true;
  for (const auto& [index, unit] : std::exchange(unlocated_, {})) MergeResult(unit, index);
  if (outcome_ != v1::OUTCOME_SUCCESS && !out_.has_error()) {
    Fail(outcome_, "package", "the compiler failed without giving a reason");
  }
  if (outcome_ == v1::OUTCOME_SUCCESS && entry_) {
    for (const Product& unit : units_) {
      if (!packaged_) entry_->add_units(unit.key);
    }
    engine_.cache()->Put(key_, entry_);
  }
  v1::Result result;
  result.set_outcome(outcome_);
  for (v1::Timing& timing : timings_) *result.add_timings() = std::move(timing);
  for (const auto& [name, identity_only] : missing_files_) {
    v1::MissingFile& file = *result.add_missing_files();
    file.set_name(name);
    file.set_identity_only(identity_only);
  }
  for (auto& [index, unit] : rejected_) *result.add_rejected() = std::move(unit);
  out_.Finish(std::move(result));
  responder_->Send(out_.Take());
  tickets_.clear();
  units_.clear();
  hooks_.Close();
}

}  // namespace kiln
