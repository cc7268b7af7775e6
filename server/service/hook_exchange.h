#ifndef KILN_SERVER_SERVICE_HOOK_EXCHANGE_H_
#define KILN_SERVER_SERVICE_HOOK_EXCHANGE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "kiln/v1/kiln.pb.h"
#include "server/base/mutex.h"

namespace kiln {

// Where one request's units wait for the client's answers to their hook calls. Thread-safe.
class HookExchange {
 public:
  // Gives the id for a new call.
  uint64_t Open() {
    Lock lock(mutex_);
    open_[++last_id_];
    return last_id_;
  }

  // False if no call with that id waits for an answer.
  bool Answer(v1::HookReply reply) {
    Lock lock(mutex_);
    const auto call = open_.find(reply.id());
    if (call == open_.end() || call->second) return closed_;
    call->second = std::move(reply);
    changed_.notify_all();
    return true;
  }

  // No more answers will come.
  void Close() {
    Lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // Gives nothing if the exchange is closed, or the deadline passes, without an answer.
  std::optional<v1::HookReply> Await(uint64_t id, Clock::time_point deadline) {
    Lock lock(mutex_);
    while (!open_[id] && !closed_ && lock.WaitUntil(changed_, deadline)) {
    }
    closed_ |= !open_[id];
    return std::move(open_.extract(id).mapped());
  }

 private:
  Mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, std::optional<v1::HookReply>> open_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_HOOK_EXCHANGE_H_
