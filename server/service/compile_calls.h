// Serves the Compile method through gRPC's completion queue.
//
// Threading: a few threads take events from one queue. A call has no thread of its own,
// so waiting and slow clients cost only memory. A cache hit is answered on the thread
// that read it; other responses are written by the pool's thread that finished the task.
// (The synchronous API cannot end a call while a read is pending, and the callback API of
// gRPC 1.51 sleeps for 100 ms at a time when it is idle.)
#ifndef KILN_SERVER_SERVICE_COMPILE_CALLS_H_
#define KILN_SERVER_SERVICE_COMPILE_CALLS_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <thread>
#include <vector>

#include "kiln/v1/kiln.grpc.pb.h"
#include "server/base/mutex.h"
#include "server/service/access.h"
#include "server/service/admission.h"
#include "server/service/engine.h"

namespace kiln {

using AsyncCompileService = v1::Compiler::WithAsyncMethod_Compile<v1::Compiler::Service>;

grpc::Status Unauthenticated();

class CompileCalls {
 public:
  // Starts serving. The server must have been started.
  CompileCalls(AsyncCompileService& service, grpc::ServerCompletionQueue& queue, Engine& engine,
               const Access& access, Admission& admission);
  // The server must have been shut down.
  ~CompileCalls();

  // Cancels each call that has waited longer than `time` for its client to send the request or to
  // read a response.
  void CancelStalled(Seconds time);

 private:
  class Call;

  void AwaitCall();
  std::string NextRequestId();

  AsyncCompileService& service_;
  grpc::ServerCompletionQueue& queue_;
  Engine& engine_;
  const Access& access_;
  Admission& admission_;
  std::atomic<uint64_t> next_id_;
  // The number of open calls that lack a valid token.
  std::atomic<int> unauthenticated_calls_ = 0;

  Mutex mutex_;
  std::condition_variable emptied_;
  std::list<std::weak_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_COMPILE_CALLS_H_
