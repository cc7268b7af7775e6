#ifndef KILN_SERVER_POOL_KEPT_JOB_H_
#define KILN_SERVER_POOL_KEPT_JOB_H_

#include <memory>
#include <string>

namespace kiln {

// Remembers which job a compiler has parsed and kept, so that later tasks of the same request need
// not parse its libraries again. It does not keep the job's bytes alive.
class KeptJob {
 public:
  using Job = std::shared_ptr<const std::string>;

  // A small job is sent with each task instead of being kept. That way a piece, whose job is tiny,
  // does not evict the request's job, which the Join task will need again.
  static bool IsWorthKeeping(const Job& job) { return job->size() >= 1024; }

  // Records `job` as the kept job. Returns true if it is a different one, which must then be
  // parsed.
  bool Keep(const Job& job) {
    if (job_.lock() == job) return false;
    job_ = job;
    held_ = true;
    return true;
  }

  // Returns true, once, after the kept job's request has ended. The compiler should then free its
  // copy.
  bool Release() {
    if (!held_ || !job_.expired()) return false;
    *this = {};
    return true;
  }

 private:
  std::weak_ptr<const std::string> job_;
  bool held_ = false;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_KEPT_JOB_H_
