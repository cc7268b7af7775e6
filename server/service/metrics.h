// Prometheus metrics. Thread-safe.
#ifndef KILN_SERVER_SERVICE_METRICS_H_
#define KILN_SERVER_SERVICE_METRICS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kiln/v1/kiln.pb.h"
#include "server/base/mutex.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// How a compile call ended. The first five values equal those of `v1::Outcome`, with `kCancelled`
// in the place of OUTCOME_UNSPECIFIED.
enum class Ending : uint8_t {
  kCancelled,
  kSuccess,
  kFailed,
  kLimit,
  kCrashed,
  kBusy,
  kDraining,
  kUnauthenticated,
  kInvalid,
};

inline constexpr auto kEndingNames =
    std::to_array<std::string_view>({"cancelled", "success", "failed", "limit", "crashed", "busy",
                                     "draining", "unauthenticated", "invalid"});

constexpr std::string_view EndingName(Ending ending) {
  return kEndingNames[static_cast<size_t>(ending)];
}

struct Load {
  uint32_t requests = 0;
  uint64_t bytes = 0;
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  void RequestEnded(Ending ending, Seconds elapsed);
  void TaskRan(const task::TaskResult& result);
  // Records that a task shared the run of an identical task that was already in flight.
  void TaskShared();

  // Returns all metrics in Prometheus's text format, including the figures in `info` and `load`.
  std::string Render(const v1::Info& info, const Load& load) const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_METRICS_H_
