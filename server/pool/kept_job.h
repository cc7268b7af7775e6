#ifndef KILN_SERVER_POOL_KEPT_JOB_H_
#define KILN_SERVER_POOL_KEPT_JOB_H_

#include <memory>
#include <string>

namespace kiln {

// Remembers which job a compiler has parsed and kept, so that the further tasks of a request
// need not read its libraries again. It does not keep the job's bytes alive.
class KeptJob {
 public:
  using Job = std::shared_ptr<const std::string>;

  // A small job is read with each task instead. So pieces, whose job is tiny, do not displace
  // the job of their Join.
  static bool IsWorthKeeping(const Job& job) { return job->size() >= 1024; }

  // Returns whether `job` is new, and so has to be read.
  bool Keep(const Job& job) {
    if (job_.lock() == job) return false;
    job_ = job;
    held_ = true;
    return true;
  }

  // True once, after the kept job's request has ended. The compiler should then free it.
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
