#ifndef KILN_SERVER_SERVICE_HOOK_EXCHANGE_H_
#define KILN_SERVER_SERVICE_HOOK_EXCHANGE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "kiln/v1/kiln.pb.h"
#include "server/base/mutex.h"

namespace kiln {

// Matches a client's hook replies to the hook calls that one request's units are waiting on.
// Thread-safe.
class HookExchange {
 public:
  // Registers a new hook call and returns its id.
  uint64_t Open() {
    Lock lock(mutex_);
    open_[++last_id_];
    return last_id_;
  }

  // Returns false if no call with the reply's id is waiting for an answer. Once the exchange is
  // closed, such a reply is ignored instead.
  bool Answer(v1::HookReply reply) {
    Lock lock(mutex_);
    const auto call = open_.find(reply.id());
    if (call == open_.end() || call->second) return closed_;
    call->second = std::move(reply);
    changed_.notify_all();
    return true;
  }

  // Declares that no more answers will come, and wakes all waiters.
  void Close() {
    Lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // Waits for the answer to call `id`. Returns nullopt if the exchange is closed or the deadline
  // passes first.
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
