#include "server/service/engine.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <utility>

#include "common/policy.h"
#include "common/version.h"
#include "server/base/log.h"
#include "server/pool/system_code.h"
#include "server/service/toolchain.h"

namespace kiln {
namespace {

absl::Status StatusOf(const task::TaskResult& result, const std::string& subject) {
  if (result.outcome() == v1::OUTCOME_SUCCESS) return absl::OkStatus();
  std::string message = subject;
  for (const v1::Diagnostic& diagnostic : result.diagnostics()) {
    if (diagnostic.severity() == v1::ERROR) message += ": " + diagnostic.message();
  }
  return absl::FailedPreconditionError(message);
}

// The daemon's own tasks wait in the fair queue like those of any client.
JobContext DaemonJob(std::string bytes) {
  return {.job = {std::make_shared<std::string>(std::move(bytes))}, .client = "kilnd"};
}

std::string ServerJob(const EngineOptions& options, const v1::Policy& policy) {
  task::Task task;
  task::Job& job = *task.mutable_job();
  if (!policy.hooks().empty()) *job.mutable_operator_policy() = policy;
  job.set_max_nesting_depth(options.max_nesting_depth);
  job.set_max_output_bytes(options.max_output_bytes);
  return task.SerializeAsString();
}

bool HasObjectRules(const v1::Policy& policy) {
  return std::ranges::count(policy.hooks(), v1::OBJECT, &v1::Hook::stage) > 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(const EngineOptions& options) {
  std::unique_ptr<Engine> engine(new Engine(options));
  if (absl::Status booted = engine->Boot(); !booted.ok()) return booted;
  return engine;
}

Engine::~Engine() {
  // Stop the pool first, because its threads call back into all the other members.
  policy_check_.reset();
  if (pool_ && !pool_->Stop()) {
    // A thread that is stuck in the compiler cannot be joined, and would use freed state if this
    // destructor went on.
    if (cache_) cache_->Flush();
    Log(Level::kWarning, "exiting with a compile still running on a thread");
    std::_Exit(0);
  }
  pool_.reset();
}

absl::Status Engine::Boot() {
  absl::StatusOr<task::DeviceLibraries> libraries = ReadDeviceLibraries(options_.library_dir);
  if (!libraries.ok()) return libraries.status();
  libraries_ = std::move(*libraries);
  pool_ = std::make_unique<Pool>(options_.pool, libraries_);
  if (absl::Status started = pool_->Start(); !started.ok()) return started;
  if (!options_.no_cache) {
    absl::StatusOr<std::unique_ptr<Cache>> cache = Cache::Open(options_.cache);
    if (!cache.ok()) return cache.status();
    cache_ = std::move(*cache);
  }
  dispatcher_ = std::make_unique<Dispatcher>(*pool_, cache_.get(), metrics_);

  // Workers run the trial compile and check the policy while this thread computes the fingerprint.
  const auto described = std::make_shared<std::promise<EntryPtr>>();
  std::future<EntryPtr> description = described->get_future();
  task::Task describe;
  describe.mutable_describe();
  const auto ticket =
      dispatcher_->Run(DaemonJob(ServerJob(options_, {})), describe.SerializeAsString(), {},
                       [described](const Product& done) { described->set_value(done.entry); });
  const auto loaded = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> policy = loaded->get_future();
  const std::string& file = options_.policy_file;
  const absl::StatusOr<v1::Policy> rules = file.empty() ? v1::Policy() : ReadPolicyFile(file);
  if (!file.empty() && rules.ok() && rules->hooks().empty()) {
    Log(Level::kWarning, "the policy file has no hooks", {{"file", file}});
  }
  LoadPolicy(rules, [loaded](absl::Status status) { loaded->set_value(std::move(status)); });
  const pool::SystemCode own_code = DescribeSystemCode();
  absl::StatusOr<std::string> fingerprint = Fingerprint(libraries_, own_code);

  const EntryPtr trial = description.get();
  absl::Status works = StatusOf(
      trial->result(), "the toolchain in " + options_.library_dir + " failed its trial compile");
  if (!works.ok()) return works;
  // Workers start with an empty environment, so they may have loaded different libraries than this
  // process. The fingerprint must cover theirs.
  if (const auto code = pool_->WorkersCode(); code && !IsSameCode(*code, own_code)) {
    fingerprint = Fingerprint(libraries_, *code);
  }
  if (!fingerprint.ok()) return fingerprint.status();
  toolchain_ = trial->result().toolchain();
  toolchain_.set_fingerprint(*fingerprint);
  piece_job_.bytes = std::make_shared<std::string>(ServerJob(options_, {}));
  piece_job_.key = JobScopes(*fingerprint, *piece_job_.bytes, {}).task;
  return policy.get();
}

void Engine::LoadPolicy(const absl::StatusOr<v1::Policy>& policy, const PolicyCallback& done) {
  const std::string& file = options_.policy_file;
  if (!policy.ok()) return done(policy.status());
  const std::string job = ServerJob(options_, *policy);
  uint64_t version = 0;
  {
    Lock lock(mutex_);
    version = ++policy_version_;
  }
  const auto adopt = [this, version, rules = *policy] {
    Lock lock(mutex_);
    if (version != policy_version_) return;
    adopted_version_ = version;
    operator_policy_ = rules;
  };
  if (policy->hooks().empty()) {
    adopt();
    return done(absl::OkStatus());
  }
  task::Task check;
  check.mutable_check_policy();
  policy_check_ = dispatcher_->Run(DaemonJob(job), check.SerializeAsString(), {},
                                   [adopt, done, file](const Product& checked) {
                                     const absl::Status status = StatusOf(checked.result(), file);
                                     if (status.ok()) adopt();
                                     done(status);
                                   });
}

void Engine::ReloadPolicy() {
  if (!options_.policy_file.empty()) reload_.emplace(options_.policy_file);
}

void Engine::Tick() {
  pool_->Tick();
  if (!reload_) return;
  bool rules_in_force = false;
  {
    Lock lock(mutex_);
    // A policy that has been loaded but not yet adopted also counts as being in force.
    rules_in_force = !operator_policy_.hooks().empty() || policy_version_ != adopted_version_;
  }
  const std::optional<absl::StatusOr<v1::Policy>> policy = reload_->Poll(rules_in_force);
  if (!policy) return;
  reload_.reset();
  const int64_t hooks = policy->ok() ? (*policy)->hooks_size() : 0;
  LoadPolicy(*policy, [hooks](const absl::Status& status) {
    if (status.ok()) return Log(Level::kInfo, "policy reloaded", {{"hooks", hooks}});
    Log(Level::kError, "policy not reloaded; the old one stays in force", status);
  });
}

JobContext Engine::MakeJob(v1::CompileRequest& request) const {
  task::Task plain;
  task::Job& job = *plain.mutable_job();
  job.mutable_options()->Swap(request.mutable_options());
  job.mutable_libraries()->Swap(request.mutable_libraries());
  job.mutable_attachments()->Swap(request.mutable_attachments());
  job.mutable_client_hooks()->Swap(request.mutable_client_hooks());
  auto bytes = std::make_shared<std::string>(plain.SerializeAsString());
  *bytes += *piece_job_.bytes;

  task::Task policy_task;
  task::Job& policies = *policy_task.mutable_job();
  policies.mutable_policy()->Swap(request.mutable_policy());
  {
    Lock lock(mutex_);
    if (!operator_policy_.hooks().empty()) *policies.mutable_operator_policy() = operator_policy_;
  }
  KeyScopes scopes;
  if (cache_ && !request.no_cache()) {
    const std::string& fingerprint = toolchain_.fingerprint();
    scopes = job.client_hooks().empty() ? JobScopes(fingerprint, *bytes, policies)
                                        : KeyScopes{.assembly = AssemblyScope(fingerprint)};
  }
  policy_task.AppendToString(bytes.get());
  return {.job = {bytes, scopes.task},
          .piece_job = {piece_job_.bytes, scopes.task.empty() ? Key() : piece_job_.key},
          .request_scope = scopes.request,
          .assembly_scope = scopes.assembly,
          .has_object_rules =
              HasObjectRules(policies.policy()) || HasObjectRules(policies.operator_policy()),
          .explain = request.explain()};
}

v1::Info Engine::GetInfo() {
  v1::Info info;
  info.set_version(kVersion);
  *info.mutable_toolchain() = toolchain_;
  v1::Limits& limits = *info.mutable_limits();
  limits.set_max_request_bytes(options_.max_request_bytes);
  limits.set_max_output_bytes(options_.max_output_bytes);
  limits.set_max_nesting_depth(options_.max_nesting_depth);
  limits.set_max_job_seconds(options_.pool.limits.time.count());
  limits.set_max_hook_seconds(options_.max_hook_time.count());
  limits.set_max_hook_tasks(options_.pool.max_hook_tasks);
  limits.set_max_job_memory_bytes(options_.pool.limits.memory_bytes);
  limits.set_max_queued_requests(options_.max_queued_requests);
  limits.set_max_queued_bytes(options_.max_queued_bytes);
  *info.mutable_pool() = pool_->Status();
  if (cache_) cache_->Describe(info);
  info.set_pid(getpid());
  info.set_uptime_seconds(Seconds(Clock::now() - started_).count());
  Lock lock(mutex_);
  info.set_operator_hooks(operator_policy_.hooks_size());
  return info;
}

}  // namespace kiln
