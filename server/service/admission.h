// Bounds the requests in flight and their bytes. A client may take no more than is still
// free, so one that floods gets about half and others always find room. Thread-safe.
#ifndef KILN_SERVER_SERVICE_ADMISSION_H_
#define KILN_SERVER_SERVICE_ADMISSION_H_

#include <cstdint>
#include <string>
#include <unordered_map>

#include "server/base/mutex.h"
#include "server/service/metrics.h"

namespace kiln {

class Admission {
 public:
  enum class Verdict : uint8_t { kAdmitted, kBusy, kClosed };

  explicit Admission(const Load& limit) : limit_(limit) {}

  // Each call that is admitted needs one `Leave`.
  Verdict Enter(const std::string& client);
  // Takes `bytes` for a request that has entered, or says that there is no room.
  bool Reserve(const std::string& client, uint64_t bytes);
  // Counts bytes that cannot be refused, such as outputs; negative gives them back.
  void Charge(const std::string& client, int64_t bytes);
  // `bytes` is all that the request still holds.
  void Leave(const std::string& client, uint64_t bytes);

  // Admits nothing from now on.
  void Close();
  // Idle time counts from here, or from the last `Leave`.
  void StartIdleClock();
  // Closes, if nothing has been in flight for that long.
  bool CloseIfIdleFor(Seconds time);
  bool closed() const;
  // True once nothing is in flight.
  bool AwaitEmpty(Clock::time_point deadline);

  Load load() const;

 private:
  const Load limit_;
  mutable Mutex mutex_;
  std::condition_variable emptied_;
  Load total_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<std::string, Load> clients_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point last_left_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_ADMISSION_H_
