// What every request shares: the pool, the cache, the toolchain and the operator's policy.
// It knows nothing of gRPC. Thread-safe once started.
#ifndef KILN_SERVER_SERVICE_ENGINE_H_
#define KILN_SERVER_SERVICE_ENGINE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/base/mutex.h"
#include "server/cache/cache.h"
#include "server/pool/pool.h"
#include "server/service/dispatcher.h"
#include "server/service/metrics.h"
#include "server/service/policy_reload.h"

namespace kiln {

struct EngineOptions {
  PoolOptions pool;
  bool no_cache = false;
  CacheOptions cache;
  // The directory that holds the device libraries.
  std::string library_dir;
  std::string policy_file;

  uint64_t max_request_bytes = uint64_t{256} << 20;
  uint64_t max_output_bytes = uint64_t{512} << 20;
  uint32_t max_nesting_depth = 1000;
  Seconds max_hook_time{30};
  uint32_t max_queued_requests = 1024;
  uint64_t max_queued_bytes = uint64_t{1} << 30;
};

class Engine {
 public:
  // Returns when the toolchain has passed a trial compile and the policy is in force.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(const EngineOptions& options);

  // Schedules a reload of the policy file, which later calls of `Tick` carry out. The new policy
  // takes effect once a worker has checked it. If it is invalid, the reason is logged and the old
  // policy stays in force.
  void ReloadPolicy();
  // Call this a few times a second. `Tick` and `ReloadPolicy` must be called from the same thread.
  void Tick();

  // Builds the request's job. Moves the options, files, hooks and policy out of `request`, and adds
  // the server's limits and the operator's policy.
  JobContext MakeJob(v1::CompileRequest& request) const;

  v1::Info GetInfo();

  const EngineOptions& options() const { return options_; }
  const v1::Toolchain& toolchain() const { return toolchain_; }
  Pool& pool() { return *pool_; }
  // Null if caching is off.
  Cache* cache() { return cache_.get(); }
  Dispatcher& dispatcher() { return *dispatcher_; }
  Metrics& metrics() { return metrics_; }

  ~Engine();

 private:
  using PolicyCallback = std::function<void(absl::Status)>;

  explicit Engine(EngineOptions options) : options_(std::move(options)) {}
  absl::Status Boot();
  void LoadPolicy(const absl::StatusOr<v1::Policy>& policy, const PolicyCallback& done);

  const EngineOptions options_;
  const Clock::time_point started_ = Clock::now();
  task::DeviceLibraries libraries_;
  v1::Toolchain toolchain_;
  // The job that pieces run with, which holds only the server's limits.
  SerializedJob piece_job_;
  Metrics metrics_;
  std::unique_ptr<Cache> cache_;
  std::unique_ptr<Pool> pool_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::shared_ptr<Dispatcher::Ticket> policy_check_;
  std::optional<PolicyReload> reload_;

  mutable Mutex mutex_;
  v1::Policy operator_policy_ ABSL_GUARDED_BY(mutex_);
  // Incremented for each load, so that a slow check of an old policy cannot overwrite a newer one.
  uint64_t policy_version_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t adopted_version_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_ENGINE_H_
