// std::mutex with Clang's thread safety annotations. absl::Mutex is not used because distributions
// build Abseil without instrumentation, which hides its locking from ThreadSanitizer.
#ifndef KILN_SERVER_BASE_MUTEX_H_
#define KILN_SERVER_BASE_MUTEX_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace kiln {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

class ABSL_LOCKABLE Mutex {
  friend class Lock;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE Lock {
 public:
  explicit Lock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  ~Lock() ABSL_UNLOCK_FUNCTION() = default;

  void Wait(std::condition_variable& signal) { signal.wait(lock_); }

  // Returns false once the deadline has passed.
  bool WaitUntil(std::condition_variable& signal, Clock::time_point deadline) {
    return signal.wait_until(lock_, deadline) == std::cv_status::no_timeout;
  }

 private:
  std::unique_lock<std::mutex> lock_;
};

inline Clock::time_point After(Seconds delay) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(delay);
}

}  // namespace kiln

#endif  // KILN_SERVER_BASE_MUTEX_H_
