#include "server/service/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "server/compiler/runtime/step.h"

namespace kiln {
namespace {

using prometheus::Labels;
using prometheus::Registry;

prometheus::Counter& Counter(Registry& registry, const char* name, const char* help,
                             const Labels& labels = {}) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
}

prometheus::Histogram& Latency(Registry& registry, const char* name, const char* help,
                               const Labels& labels = {}) {
  prometheus::Histogram::BucketBoundaries seconds = {
      0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
      0.25,   0.5,     1,      2.5,   5,      10,    30,   60,    120};
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels, seconds);
}

// Adds the figures that the pool, the cache and admission control keep themselves.
void AddSnapshot(Registry& registry, const v1::Info& info, const Load& load) {
  const auto gauge = [&](const char* name, const char* help, double value, const Labels& labels) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(value);
  };
  const auto counter = [&](const char* name, const char* help, double value, const Labels& labels) {
    Counter(registry, name, help, labels).Increment(value);
  };
  gauge("kiln_build_info", "Always 1.", 1,
        {{"version", info.version()}, {"fingerprint", info.toolchain().fingerprint()}});
  gauge("kiln_uptime_seconds", "Time since the daemon started.", info.uptime_seconds(), {});
  const v1::PoolStatus& pool = info.pool();
  gauge("kiln_workers", "The size of the pool.", pool.workers(), {});
  gauge("kiln_workers_busy", "Workers that are running a task.", pool.busy(), {});
  gauge("kiln_tasks_queued", "Tasks that wait for a worker.", pool.queued(), {});
  gauge("kiln_tasks_waiting_for_hooks", "Tasks that wait for a client's hook.",
        pool.waiting_for_hooks(), {});
  counter("kiln_worker_restarts_total", "Workers replaced.", pool.worker_restarts(), {});
  gauge("kiln_requests_in_flight", "Requests admitted and not yet answered.", load.requests, {});
  gauge("kiln_request_bytes_in_flight", "Their inputs and unsent outputs.", load.bytes, {});
  counter("kiln_cache_saved_seconds_total", "Workers' time that hits have saved.",
          info.cache_saved_seconds(), {});
  for (const v1::CacheStatus& cache : info.caches()) {
    const Labels tier = {
        {"tier", absl::AsciiStrToLower(absl::StripPrefix(CacheTier_Name(cache.tier()), "CACHE_"))}};
    counter("kiln_cache_hits_total", "Units found in the tier.", cache.hits(), tier);
    counter("kiln_cache_misses_total", "Units not found in the tier.", cache.misses(), tier);
    counter("kiln_cache_errors_total", "Failed operations, corrupt entries.", cache.errors(), tier);
    if (cache.tier() == v1::CACHE_SHARED) continue;
    gauge("kiln_cache_entries", "Entries in the tier.", cache.entries(), tier);
    gauge("kiln_cache_bytes", "The size of the tier.", cache.bytes(), tier);
    gauge("kiln_cache_max_bytes", "The bound on that size.", cache.max_bytes(), tier);
  }
}

}  // namespace

// All series are created up front, so that recording a value needs no lookup in the registry.
struct Metrics::Series {
  Series() {
    for (size_t i = 0; i < requests.size(); ++i) {
      requests[i] = &Counter(registry, "kiln_requests_total", "Compile calls, by how they ended.",
                             {{"outcome", std::string(kEndingNames[i])}});
    }
    for (const std::string_view stage : kStepNames) {
      stages[stage] = &Latency(registry, "kiln_stage_seconds", "A task's time in each stage.",
                               {{"stage", std::string(stage)}});
    }
  }

  Registry registry;
  std::array<prometheus::Counter*, kEndingNames.size()> requests{};
  std::map<std::string_view, prometheus::Histogram*> stages;
  prometheus::Histogram& request_seconds =
      Latency(registry, "kiln_request_seconds", "From a compile call's arrival to its result.");
  prometheus::Counter& tasks = Counter(registry, "kiln_tasks_total", "Tasks that workers ran.");
  prometheus::Counter& shared_tasks =
      Counter(registry, "kiln_tasks_shared_total", "Tasks that joined an equal one in flight.");
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}
Metrics::~Metrics() = default;

void Metrics::RequestEnded(Ending ending, Seconds elapsed) {
  series_->requests[static_cast<size_t>(ending)]->Increment();
  if (ending >= Ending::kSuccess && ending <= Ending::kCrashed) {
    series_->request_seconds.Observe(elapsed.count());
  }
}

void Metrics::TaskRan(const task::TaskResult& result) {
  series_->tasks.Increment();
  for (const task::TaskResult* part : {&result, &result.only_unit()}) {
    for (const v1::Timing& timing : part->timings()) {
      const auto stage = series_->stages.find(timing.stage());
      if (stage != series_->stages.end()) stage->second->Observe(timing.seconds());
    }
  }
}

void Metrics::TaskShared() { series_->shared_tasks.Increment(); }

std::string Metrics::Render(const v1::Info& info, const Load& load) const {
  Registry snapshot;
  AddSnapshot(snapshot, info, load);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(series_->registry.Collect()) +
         serializer.Serialize(snapshot.Collect());
}

}  // namespace kiln
