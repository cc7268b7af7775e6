// Limits the number of requests in flight and the bytes that they hold. Thread-safe.
//
// A client may hold no more than the capacity that is still free. A client that floods the server
// therefore gets about half of it, which leaves room for the others.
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

  // Admits a call or refuses it. Each admitted call must be matched by one call of `Leave`.
  Verdict Enter(const std::string& client);
  // Reserves `bytes` for an admitted request. Returns false if there is no room.
  bool Reserve(const std::string& client, uint64_t bytes);
  // Counts bytes that cannot be refused, such as outputs. A negative count releases bytes.
  void Charge(const std::string& client, int64_t bytes);
  // Ends an admitted request, and releases the `bytes` that it still holds.
  void Leave(const std::string& client, uint64_t bytes);

  // Admits nothing from now on.
  void Close();
  // Starts measuring idle time. The clock restarts whenever the last request in flight leaves.
  void StartIdleClock();
  // Closes admission if no request has been in flight for `time`. Returns whether it is closed.
  bool CloseIfIdleFor(Seconds time);
  bool closed() const;
  // Waits until no request is in flight. Returns false if the deadline passes first.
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
