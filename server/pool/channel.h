// The protocol between the daemon and a worker: frames over a socket, and one shared page.
//
//   daemon                      worker
//   kLibraries              ->
//                           <-  kReady, with a pool::Ready
//   kJob                    ->                                     kept until the next kJob
//   kTask or kTaskOfJob     ->                                     the second lacks its job
//                           <-  kClaim, with a task::Unit          at most once
//   kGranted or kDeclined   ->                                     unless `claims_any_unit`
//                           <-  kRecall, with a task::Assembly     at most once, if `can_recall`
//   kGranted or kDeclined   ->                                     the first with a task::Assembled
//                           <-  kHookCall                          any number of times
//   kHookReply              ->
//                           <-  kResult
//   kTrim                   ->                                     between tasks
//
// Input may have taken over a worker, so the daemon never blocks on one without a
// deadline, and takes anything unexpected for its death.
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

// The only argument of a worker, and the descriptors that it starts with beside 0 to 2.
inline constexpr char kWorkerFlag[] = "--internal-worker";
inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerPage = 4;

struct SharedPage {
  // Written by the worker. A death before `received` is not the task's doing.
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
  // Waits a while for `poll` events on the socket. False gives up.
  using Waiter = std::function<bool(short events)>;

  // Without a waiter, calls block.
  explicit Channel(int socket, Waiter wait = nullptr);

  // The payload is the parts joined. After a failure of either, the channel is useless.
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
