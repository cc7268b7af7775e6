// The protocol between the daemon and a worker: frames over a socket, and one shared page.
//
//   daemon                      worker
//   kLibraries              ->
//                           <-  kReady, with a pool::Ready
//   kJob                    ->                                     kept until the next kJob
//   kTask or kTaskOfJob     ->                                     kTaskOfJob uses the kept job
//                           <-  kClaim, with a task::Unit          at most once
//   kGranted or kDeclined   ->                                     unless `claims_any_unit`
//                           <-  kRecall, with a task::Assembly     at most once, if `can_recall`
//   kGranted or kDeclined   ->                                     kGranted with a task::Assembled
//                           <-  kHookCall                          any number of times
//   kHookReply              ->
//                           <-  kResult
//   kTrim                   ->                                     between tasks
//
// Malicious input may have compromised a worker. The daemon therefore never waits for a worker
// without a deadline, and treats anything unexpected as the worker's death.
#ifndef KILN_SERVER_POOL_CHANNEL_H_
#define KILN_SERVER_POOL_CHANNEL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "server/compiler/runtime/step.h"

namespace kiln {

// A worker's only argument, and the descriptors that it inherits in addition to 0, 1 and 2.
inline constexpr char kWorkerFlag[] = "--internal-worker";
inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerPage = 4;

struct SharedPage {
  // Written by the worker. If it dies before setting `received`, the task is not to blame.
  std::atomic<bool> received;
  std::atomic<Step> step;
  // Written by the daemon.
  std::atomic<bool> cancelled;
  std::atomic<bool> claims_any_unit;
  std::atomic<bool> can_recall;
};

enum class FrameKind : uint32_t {
  kLibraries,
  kReady,
  kJob,
  kTask,
  kTaskOfJob,
  kClaim,
  kGranted,
  kDeclined,
  kHookCall,
  kHookReply,
  kResult,
  kTrim,
  kRecall,
};

struct Frame {
  FrameKind kind;
  std::string payload;
};

class Channel {
 public:
  // Waits a short time for `poll` events on the socket. Returns false to abort the operation.
  using Waiter = std::function<bool(short events)>;

  // Without a waiter, calls block.
  explicit Channel(int socket, Waiter wait = nullptr);

  // `Send` concatenates `parts` into the payload. After either call fails, the channel cannot be
  // used again.
  bool Send(FrameKind kind, std::initializer_list<std::string_view> parts = {});
  std::optional<Frame> Receive();

 private:
  bool Read(char* data, size_t size);
  bool MayRetry(short events);

  const int socket_;
  const Waiter wait_;
  const int flags_;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_CHANNEL_H_
