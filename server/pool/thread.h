#ifndef KILN_SERVER_POOL_THREAD_H_
#define KILN_SERVER_POOL_THREAD_H_

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <utility>

#include "absl/status/status.h"

namespace kiln {

// A thread with a chosen stack size, which std::thread does not support. Joins when destroyed.
class Thread {
 public:
  Thread() = default;
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  ~Thread() {
    if (started_) pthread_join(id_, nullptr);
  }

  absl::Status Start(size_t stack_bytes, std::function<void()> body) {
    body_ = std::move(body);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    // The guard area is large, so that a large stack frame cannot skip over it.
    pthread_attr_setguardsize(&attributes, size_t{1} << 20);
    const auto run = [](void* self) -> void* {
      static_cast<Thread*>(self)->body_();
      return nullptr;
    };
    const int error = pthread_create(&id_, &attributes, run, this);
    pthread_attr_destroy(&attributes);
    started_ = error == 0;
    return absl::ErrnoToStatus(error, "cannot start a thread");
  }

 private:
  std::function<void()> body_;
  pthread_t id_{};
  bool started_ = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_THREAD_H_
