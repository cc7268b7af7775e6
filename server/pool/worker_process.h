#ifndef KILN_SERVER_POOL_WORKER_PROCESS_H_
#define KILN_SERVER_POOL_WORKER_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/descriptor.h"
#include "server/pool/channel.h"

namespace kiln {

// A worker: a child process that runs this same program, with an empty environment and none of the
// daemon's descriptors. It is killed when this object is destroyed, or when the thread that spawned
// it exits.
class WorkerProcess {
 public:
  struct Memory {
    uint64_t resident = 0;
    // Resident memory, excluding the pages of the program's files, which all workers share.
    uint64_t own = 0;
  };

  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Spawn();
  ~WorkerProcess();

  int socket() const { return socket_.get(); }
  SharedPage& page() { return *page_; }
  Memory MeasureMemory() const;

  // Waits for `poll` events on the socket, and collects what the worker prints meanwhile.
  // True if the socket has an event.
  bool Poll(short events, std::chrono::milliseconds timeout);

  // Returns the last part of what the worker has printed since the previous call.
  std::string TakeOutput();

  // Kills the worker if it is still alive, and returns how it ended, in the words of
  // `DescribeExit`.
  std::string Reap();

 private:
  WorkerProcess() = default;
  void CollectOutput();

  pid_t pid_ = 0;
  Descriptor socket_;
  Descriptor output_pipe_;
  Descriptor statm_;
  SharedPage* page_ = nullptr;
  std::string output_;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_WORKER_PROCESS_H_
