#include "server/service/compile_calls.h"

#include <grpcpp/alarm.h>

#include <algorithm>
#include <deque>
#include <optional>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/service/call_log.h"
#include "server/service/compilation.h"

namespace kiln {
namespace {

// The tag of an operation in the completion queue: a callback, which is deleted after it has run.
using Event = std::function<void(bool ok)>;

constexpr Clock::time_point kNever = Clock::time_point::max();
constexpr char kRetryAfterMilliseconds[] = "100";
// A longer timeout is treated as no timeout, because it could overflow a clock.
constexpr double kMaxTimeoutSeconds = 1e7;
constexpr std::chrono::seconds kMaxLinger{5};
// `Linger` reads the request into memory, so only this many unauthenticated calls may linger at a
// time.
constexpr int kMaxLingeringUnauthenticated = 2;

}  // namespace

grpc::Status Unauthenticated() {
  return {grpc::StatusCode::UNAUTHENTICATED,
          "the token is missing or wrong; ask the server's operator for one"};
}

// One Compile call. Each pending event holds a reference that keeps the call alive. Lock order: the
// compilation's mutex is taken before the call's.
class CompileCalls::Call final : public Responder, public std::enable_shared_from_this<Call> {
 public:
  explicit Call(CompileCalls& owner) : owner_(owner) {}

  void Await() {
    Event* done = MakeEvent(&Call::OnDone);
    context_.AsyncNotifyWhenDone(done);
    auto* arrived = new Event([self = shared_from_this(), done](bool ok) {
      if (ok) return self->OnArrival();
      // gRPC never returns the tag of a call that did not start.
      delete done;
    });
    owner_.service_.RequestCompile(&context_, &stream_, &owner_.queue_, &owner_.queue_, arrived);
  }

  void Send(std::vector<v1::CompileResponse> responses) override {
    Lock lock(mutex_);
    if (phase_ != Phase::kOpen) return;
    for (v1::CompileResponse& response : responses) {
      log_.NoteResponse(response);
      if (response.has_result()) {
        response.mutable_result()->set_request_id(
            RecordEnding(Ending(response.result().outcome())));
      }
      const size_t bytes = response.ByteSizeLong();
      Charge(static_cast<int64_t>(bytes));
      outbox_.emplace_back(std::move(response), bytes);
    }
    WriteNext();
  }

  void NoteTarget(const std::string& target) override {
    Lock lock(mutex_);
    log_.NoteTarget(target);
  }

  void Post(std::function<void()> function) override {
    auto alarm = std::make_shared<grpc::Alarm>();
    alarm->Set(
        &owner_.queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC),
        new Event([self = shared_from_this(), alarm, run = std::move(function)](bool) { run(); }));
  }

  void CancelIfStalledSince(Clock::time_point time) {
    Lock lock(mutex_);
    if (waiting_since_ < time && phase_ != Phase::kClosed) context_.TryCancel();
  }

 private:
  // A call only ever moves forward through these phases.
  enum class Phase : uint8_t {
    kOpen,
    // The outcome has been decided and logged, though some responses may not have been sent yet.
    kOutcomeDecided,
    // gRPC has sent the status, or the call was cancelled.
    kClosed,
  };

  // Which counter includes this call, and so must be decremented when the call closes.
  enum class CountedAs : uint8_t { kNone, kUnauthenticated, kAdmitted };

  // When the status may be sent. See `Linger`.
  enum class SendStatus : uint8_t {
    kAtOnce,
    kAfterClientCloses,
    // A client with hooks keeps its side open until it receives a result or an empty response, so
    // one of those must be sent first.
    kAfterPromptingClient,
  };

  Event* MakeEvent(void (Call::*handler)(bool)) {
    return new Event([self = shared_from_this(), handler](bool ok) { (*self.*handler)(ok); });
  }

  void OnArrival() {
    Caller caller = owner_.access_.Identify(context_);
    {
      Lock lock(mutex_);
      client_ = std::move(caller.name);
      arrived_ = Clock::now();
      if (phase_ == Phase::kOpen) Admit(caller.authenticated);
    }
    owner_.AwaitCall();
  }

  // Runs before the request is read, so that refusing a call costs little.
  void Admit(bool authenticated) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (owner_.access_.behind_proxy()) send_status_ = SendStatus::kAfterClientCloses;
    if (!authenticated) {
      counted_as_ = CountedAs::kUnauthenticated;
      if (++owner_.unauthenticated_calls_ > kMaxLingeringUnauthenticated)
        send_status_ = SendStatus::kAtOnce;
      return Refuse(Ending::kUnauthenticated, Unauthenticated());
    }
    const Admission::Verdict verdict = owner_.admission_.Enter(client_);
    if (verdict == Admission::Verdict::kBusy) return RefuseAsBusy("--max-queued-requests");
    if (verdict == Admission::Verdict::kClosed) {
      return Refuse(Ending::kDraining, {grpc::StatusCode::UNAVAILABLE, "the server is stopping"});
    }
    counted_as_ = CountedAs::kAdmitted;
    waiting_since_ = arrived_;
    Read(&Call::OnRequest);
  }

  void Read(void (Call::*handler)(bool)) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    read_pending_ = true;
    stream_.Read(&incoming_, MakeEvent(handler));
  }

  // Records that a read has completed. Returns false, and discards the message, if the call has
  // already ended.
  bool FinishRead(bool ok) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    read_pending_ = false;
    if (!ok) send_status_ = SendStatus::kAtOnce;
    if (send_status_ != SendStatus::kAtOnce && !incoming_.request().client_hooks().empty()) {
      send_status_ = SendStatus::kAfterPromptingClient;
    }
    if (phase_ == Phase::kOpen) return true;
    incoming_.Clear();
    WriteNext();
    return false;
  }

  void OnRequest(bool ok) {
    v1::CompileRequest request;
    std::shared_ptr<Compilation> compilation;
    std::string client;
    {
      Lock lock(mutex_);
      waiting_since_ = kNever;
      if (!FinishRead(ok) || !Accept(ok && incoming_.has_request())) return;
      request.Swap(incoming_.mutable_request());
      client = client_;
      compilation = compilation_ =
          std::make_shared<Compilation>(owner_.engine_, shared_from_this());
      if (!request.client_hooks().empty()) Read(&Call::OnHookReply);
    }
    const Seconds timeout(request.timeout_seconds());
    compilation->Start(std::move(request), std::move(client));
    if (timeout.count() > 0 && timeout.count() < kMaxTimeoutSeconds) SetAlarm(timeout);
  }

  bool Accept(bool has_request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const v1::CompileRequest& request = incoming_.request();
    const std::string& fingerprint = owner_.engine_.toolchain().fingerprint();
    const std::string& pin = request.toolchain_fingerprint();
    log_.NoteRequest(request);
    const size_t bytes = request.ByteSizeLong();
    if (!has_request) {
      Refuse(Ending::kInvalid, {grpc::StatusCode::INVALID_ARGUMENT,
                                "the first message must be a valid `request`, with UTF-8 names"});
    } else if (!pin.empty() && pin != fingerprint) {
      Refuse(Ending::kInvalid,
             {grpc::StatusCode::FAILED_PRECONDITION,
              "the server's toolchain fingerprint is " + fingerprint + ", not the pinned one"});
    } else if (!owner_.admission_.Reserve(client_, bytes)) {
      RefuseAsBusy("--max-queued-size");
    } else {
      held_bytes_ = bytes;
    }
    return phase_ == Phase::kOpen;
  }

  void SetAlarm(Seconds timeout) {
    Lock lock(mutex_);
    if (phase_ != Phase::kOpen) return;
    const auto left = std::chrono::duration_cast<std::chrono::system_clock::duration>(
        timeout - (Clock::now() - arrived_));
    alarm_.emplace().Set(&owner_.queue_, std::chrono::system_clock::now() + left,
                         new Event([compilation = compilation_, timeout](bool expired) {
                           if (expired) compilation->Expire(timeout);
                         }));
  }

  void OnHookReply(bool ok) {
    std::shared_ptr<Compilation> compilation;
    {
      Lock lock(mutex_);
      if (!FinishRead(ok)) return;
      if (!ok) return compilation_->hooks().Close();
      if (incoming_.has_hook_reply() &&
          compilation_->hooks().Answer(std::move(*incoming_.mutable_hook_reply()))) {
        return Read(&Call::OnHookReply);
      }
      Refuse(Ending::kInvalid, {grpc::StatusCode::INVALID_ARGUMENT,
                                "each message after the request must answer an open hook call"});
      compilation = compilation_;
    }
    compilation->Cancel();
  }

  void RefuseAsBusy(const std::string& flag) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    context_.AddTrailingMetadata("kiln-retry-after-ms", kRetryAfterMilliseconds);
    Refuse(Ending::kBusy, {grpc::StatusCode::RESOURCE_EXHAUSTED,
                           "the server's queue is full; wait, or raise kilnd's " + flag});
  }

  void Refuse(Ending ending, grpc::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    log_.NoteRefusal(status.error_message());
    RecordEnding(ending);
    status_ = std::move(status);
    WriteNext();
  }

  // Records the call's outcome in the metrics and the log, and returns its request id.
  std::string RecordEnding(Ending ending) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    phase_ = Phase::kOutcomeDecided;
    const Seconds elapsed = Clock::now() - arrived_;
    owner_.engine_.metrics().RequestEnded(ending, elapsed);
    // Busy refusals are not logged, since clients retry many times a second.
    if (ending == Ending::kBusy) return "";
    std::string id = owner_.NextRequestId();
    log_.Write(id, client_, ending, elapsed);
    return id;
  }

  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (write_pending_ || phase_ == Phase::kClosed || (outbox_.empty() && !status_)) return;
    if (status_ && send_status_ != SendStatus::kAtOnce) return Linger();
    write_pending_ = true;
    waiting_since_ = Clock::now();
    if (status_) return stream_.Finish(*status_, MakeEvent(&Call::OnFinished));
    const auto& [response, bytes] = outbox_.front();
    if (response.has_result() && send_status_ != SendStatus::kAfterPromptingClient) {
      stream_.WriteAndFinish(response, {}, grpc::Status::OK, MakeEvent(&Call::OnFinished));
    } else {
      if (response.has_result()) {
        status_ = grpc::Status::OK;
        send_status_ = SendStatus::kAfterClientCloses;
      }
      stream_.Write(response, MakeEvent(&Call::OnWritten));
    }
    // gRPC has serialized the response, so this copy can be freed.
    Charge(-static_cast<int64_t>(bytes));
    outbox_.pop_front();
  }

  // Delays the status until the client has closed its side of the stream, for at most `kMaxLinger`.
  // This is needed behind a proxy: if the server ends a stream first, gRPC resets it, and HAProxy
  // then drops the status.
  void Linger() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!linger_alarm_) {
      linger_alarm_.emplace().Set(&owner_.queue_, std::chrono::system_clock::now() + kMaxLinger,
                                  MakeEvent(&Call::OnLingered));
    }
    if (!read_pending_) Read(&Call::OnHookReply);
    if (send_status_ != SendStatus::kAfterPromptingClient) return;
    send_status_ = SendStatus::kAfterClientCloses;
    write_pending_ = true;
    stream_.Write({}, MakeEvent(&Call::OnWritten));
  }

  void OnLingered(bool /*expired*/) {
    Lock lock(mutex_);
    send_status_ = SendStatus::kAtOnce;
    WriteNext();
  }

  void OnWritten(bool ok) {
    Lock lock(mutex_);
    // After a failed write the call is dead, and `OnDone` follows.
    if (!ok) return;
    write_pending_ = false;
    waiting_since_ = kNever;
    WriteNext();
  }

  void OnFinished(bool /*ok*/) {}

  // The status has been sent, or the call was cancelled.
  void OnDone(bool /*ok*/) {
    std::shared_ptr<Compilation> compilation;
    {
      Lock lock(mutex_);
      if (counted_as_ == CountedAs::kAdmitted && phase_ == Phase::kOpen)
        RecordEnding(Ending::kCancelled);
      phase_ = Phase::kClosed;
      if (alarm_) alarm_->Cancel();
      if (linger_alarm_) linger_alarm_->Cancel();
      if (counted_as_ == CountedAs::kUnauthenticated) --owner_.unauthenticated_calls_;
      compilation.swap(compilation_);
      if (counted_as_ == CountedAs::kAdmitted) owner_.admission_.Leave(client_, held_bytes_);
    }
    if (compilation) compilation->Cancel();
  }

  void Charge(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    held_bytes_ += bytes;
    owner_.admission_.Charge(client_, bytes);
  }

  CompileCalls& owner_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<v1::CompileResponse, v1::CompileMessage> stream_{&context_};

  Mutex mutex_;
  v1::CompileMessage incoming_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Compilation> compilation_ ABSL_GUARDED_BY(mutex_);
  std::optional<grpc::Alarm> alarm_ ABSL_GUARDED_BY(mutex_);
  std::optional<grpc::Alarm> linger_alarm_ ABSL_GUARDED_BY(mutex_);
  // Responses not yet given to gRPC, with their sizes.
  std::deque<std::pair<v1::CompileResponse, size_t>> outbox_ ABSL_GUARDED_BY(mutex_);
  // The call's final status. It is set once no other response is left to send.
  std::optional<grpc::Status> status_ ABSL_GUARDED_BY(mutex_);
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kOpen;
  CountedAs counted_as_ ABSL_GUARDED_BY(mutex_) = CountedAs::kNone;
  SendStatus send_status_ ABSL_GUARDED_BY(mutex_) = SendStatus::kAtOnce;
  uint64_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // gRPC allows one read and one write at a time, whatever the phase.
  bool read_pending_ ABSL_GUARDED_BY(mutex_) = false;
  bool write_pending_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point waiting_since_ ABSL_GUARDED_BY(mutex_) = kNever;

  std::string client_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point arrived_ ABSL_GUARDED_BY(mutex_);
  CallLog log_ ABSL_GUARDED_BY(mutex_);
};

CompileCalls::CompileCalls(AsyncCompileService& service, grpc::ServerCompletionQueue& queue,
                           Engine& engine, const Access& access, Admission& admission)
    : service_(service),
      queue_(queue),
      engine_(engine),
      access_(access),
      admission_(admission),
      next_id_([] {
        std::random_device device;
        return std::uniform_int_distribution<uint64_t>()(device);
      }()) {
  // These threads hash and parse requests, and wait for the disk and the shared cache.
  const EngineOptions& options = engine.options();
  const uint32_t count =
      std::clamp(options.pool.workers / 4, 3U, 16U) + (options.cache.shared.url.empty() ? 0 : 16);
  for (uint32_t i = 0; i < count; ++i) {
    AwaitCall();
    threads_.emplace_back([this] {
      void* tag = nullptr;
      for (bool ok = false; queue_.Next(&tag, &ok);) {
        const std::unique_ptr<Event> event(static_cast<Event*>(tag));
        (*event)(ok);
      }
    });
  }
}

CompileCalls::~CompileCalls() {
  {
    Lock lock(mutex_);
    while (!calls_.empty()) lock.Wait(emptied_);
  }
  queue_.Shutdown();
  for (std::thread& thread : threads_) thread.join();
}

void CompileCalls::AwaitCall() {
  std::shared_ptr<Call> call;
  {
    Lock lock(mutex_);
    const auto place = calls_.emplace(calls_.end());
    call.reset(new Call(*this), [this, place](Call* finished) {
      delete finished;
      Lock lock(mutex_);
      calls_.erase(place);
      emptied_.notify_all();
    });
    *place = call;
  }
  call->Await();
}

void CompileCalls::CancelStalled(Seconds time) {
  std::vector<std::weak_ptr<Call>> calls;
  {
    Lock lock(mutex_);
    calls.assign(calls_.begin(), calls_.end());
  }
  const Clock::time_point since = After(-time);
  for (const std::weak_ptr<Call>& each : calls) {
    if (const std::shared_ptr<Call> call = each.lock()) call->CancelIfStalledSince(since);
  }
}

std::string CompileCalls::NextRequestId() {
  return absl::StrCat(absl::Hex(next_id_++, absl::kZeroPad16));
}

}  // namespace kiln
