#include "client/connection.h"

#include <re2/re2.h>

#include <algorithm>
#include <condition_variable>
#include <optional>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/channel.h"
#include "client/local_daemon.h"
#include "client/suspension.h"
#include "client/unix_socket.h"

namespace kiln {

struct Connection::Link {
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Compiler::Stub> stub;
  std::string token;
  pid_t server_pid = 0;
  std::jthread suspension_watcher;
};

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr double kRetrySecondsIfBroken = 10;
constexpr double kRetrySecondsIfNeverReached = 1;
constexpr std::chrono::seconds kUnreachableFor{30};

// Returns how long a server whose queue is full has asked the client to wait, if it has.
std::optional<Seconds> RetryDelay(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto trailer = trailers.find("kiln-retry-after-ms");
  uint32_t ms = 0;
  if (trailer == trailers.end() ||
      !absl::SimpleAtoi({trailer->second.data(), trailer->second.size()}, &ms)) {
    return std::nullopt;
  }
  return Seconds(std::clamp(ms, 1U, 10'000U) / 1e3);
}

// Behind a proxy, the death of a replica resets the stream, which can produce any of these codes.
bool IsConnectionFailure(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status) || absl::IsCancelled(status) ||
         absl::IsUnknown(status);
}

// Sleeps for `time` plus random jitter, so that clients that were refused together do not all retry
// together.
void Pause(Seconds time, const std::stop_token& stop) {
  std::minstd_rand random(Clock::now().time_since_epoch().count());
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, stop, time * std::uniform_real_distribution(1.0, 1.5)(random), [] { return false; });
}

}  // namespace

absl::Status Connection::Call(const CallPlan& plan, const Attempt& attempt) {
  const Clock::time_point start = Clock::now();
  Clock::time_point failing_since;
  int failures = 0;
  bool reached = false;
  while (!plan.stop.stop_requested()) {
    const Seconds left = Seconds(std::min(plan.seconds, 1e7)) - (Clock::now() - start);
    const absl::StatusOr<std::shared_ptr<Link>> link = Acquire(!plan.once);
    absl::Status status = link.status();
    if (link.ok()) {
      grpc::ClientContext context;
      if (plan.seconds > 0) {
        context.set_deadline(std::chrono::system_clock::now() +
                             std::chrono::duration_cast<std::chrono::nanoseconds>(left));
      }
      if (!(*link)->token.empty()) context.AddMetadata("authorization", "Bearer " + (*link)->token);
      // Change the key after a failure, so that the proxy is likely to choose another replica.
      if (!plan.routing_key.empty()) {
        context.AddMetadata(
            "kiln-routing-key",
            failures == 0 ? plan.routing_key : absl::StrCat(failures, "-", plan.routing_key));
      }
      const std::stop_callback cancel(plan.stop, [&] { context.TryCancel(); });
      const grpc::Status ended = attempt(*(*link)->stub, context);
      if (ended.ok()) return absl::OkStatus();
      if (plan.stop.stop_requested()) break;
      status = {static_cast<absl::StatusCode>(ended.error_code()), ended.error_message()};

      if (const auto wait =
              absl::IsResourceExhausted(status) ? RetryDelay(context) : std::nullopt) {
        if (plan.seconds > 0 && *wait * 2 > left) return Explain(status);
        failures = 0;
        Pause(*wait, plan.stop);
        continue;
      }
      reached |= (*link)->channel->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE &&
                 !IsSuspended((*link)->server_pid);
      // Drop the link. Opening the next one reads the token and the certificates again.
      if (IsConnectionFailure(status) || absl::IsUnauthenticated(status)) Discard(*link);
    }
    if (!IsConnectionFailure(status)) return link.ok() ? Explain(status) : status;

    if (failures++ == 0) failing_since = Clock::now();
    const Seconds retry_period(options_.retry_seconds.value_or(
        reached ? kRetrySecondsIfBroken : kRetrySecondsIfNeverReached));
    if (plan.once || Clock::now() - failing_since >= retry_period) {
      const absl::Status explained = ExplainUnreachable(status, link.ok() ? link->get() : nullptr);
      const std::lock_guard lock(mutex_);
      unreachable_until_ = Clock::now() + kUnreachableFor;
      return explained;
    }
    Pause(Seconds(std::min(0.005 * failures * failures, 0.5)), plan.stop);
  }
  return absl::CancelledError("cancelled");
}

absl::StatusOr<std::shared_ptr<Connection::Link>> Connection::Open(bool may_start) const {
  auto link = std::make_shared<Link>();
  absl::StatusOr<UnixSocket> socket;
  if (address_.kind == Address::kOnDemand) {
    const absl::StatusOr<LocalDaemon> daemon = LocalDaemon::Find(options_.daemon_program);
    if (!daemon.ok()) return daemon.status();
    socket = may_start ? daemon->Connect() : ConnectUnix(daemon->socket());
    if (!may_start && !socket.ok()) return absl::NotFoundError("no daemon is running");
  } else {
    absl::StatusOr<std::string> token = ReadToken(options_);
    if (!token.ok()) return token.status();
    link->token = *std::move(token);
    if (address_.kind == Address::kUnix) socket = ConnectUnix(address_.target);
  }

  if (address_.kind == Address::kOnDemand || address_.kind == Address::kUnix) {
    if (!socket.ok()) return socket.status();
    link->server_pid = socket->peer;
    link->suspension_watcher = DisconnectWhenSuspended(*socket);
    link->channel = ChannelOnSocket(std::move(socket->fd));
  } else {
    absl::StatusOr<std::shared_ptr<grpc::Channel>> channel = ChannelToHost(address_, options_);
    if (!channel.ok()) return channel.status();
    link->channel = *std::move(channel);
  }
  link->stub = v1::Compiler::NewStub(link->channel);
  return link;
}

absl::StatusOr<std::shared_ptr<Connection::Link>> Connection::Acquire(bool may_start) {
  const std::lock_guard lock(mutex_);
  if (link_ == nullptr) {
    absl::StatusOr<std::shared_ptr<Link>> opened = Open(may_start);
    if (!opened.ok()) return opened;
    link_ = *std::move(opened);
  }
  return link_;
}

// Calls that are still using the link keep it alive.
void Connection::Discard(const std::shared_ptr<Link>& link) {
  const std::lock_guard lock(mutex_);
  if (link_ == link) link_ = nullptr;
}

absl::Status Connection::ExplainUnreachable(const absl::Status& status, const Link* link) const {
  if (link != nullptr && IsSuspended(link->server_pid)) {
    return absl::UnavailableError(
        absl::StrCat("the daemon at ", name(),
                     " is stopped, by a signal or a debugger; resume it with `kill -CONT ",
                     link->server_pid, "`"));
  }
  const char* advice = "";
  switch (address_.kind) {
    case Address::kOnDemand:
      advice = "its log is beside its socket";
      break;
    case Address::kUnix:
      advice = link == nullptr ? "start kilnd there, or correct --server or KILN_SERVER"
                               : "something listens there; check that it is kilnd, and not paused";
      break;
    case Address::kTls:
      advice =
          "check that kilnd listens there with TLS and is not paused, and check --tls-ca, "
          "--tls-cert and --tls-key";
      break;
    case Address::kPlaintext:
      advice =
          "check that kilnd listens there and is not paused, and use tls:// if it has a "
          "certificate";
  }
  return absl::UnavailableError(
      absl::StrCat("cannot reach ", name(), ": ", status.message(), "; ", advice));
}

absl::Status Connection::Explain(const absl::Status& status) const {
  const auto because = [&](const std::string& what, const char* advice) {
    return absl::Status(status.code(), absl::StrCat(what, ": ", status.message(), advice));
  };
  // An oversized message is refused by the server's gRPC library, whose error is reworded here.
  if (uint64_t size = 0, limit = 0;
      absl::IsResourceExhausted(status) &&
      RE2::PartialMatch(std::string(status.message()), R"(larger than max \((\d+) vs\. (\d+)\))",
                        &size, &limit)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        name(), " refused: the request has ", size, " bytes, and the server's limit is ", limit,
        "; split the input, or raise kilnd's --max-request-size"));
  }
  switch (status.code()) {
    case absl::StatusCode::kDeadlineExceeded:
      return because(name() + " did not answer in time", "");
    case absl::StatusCode::kUnauthenticated:
      return because(name() + " refused", ", and give it with --token-file");
    default:
      return because(name() + " refused", "");
  }
}

bool Connection::RecentlyUnreachable() const {
  const std::lock_guard lock(mutex_);
  return Clock::now() < unreachable_until_;
}

pid_t Connection::server_pid() const {
  const std::lock_guard lock(mutex_);
  return link_ == nullptr ? 0 : link_->server_pid;
}

std::string Connection::name() const {
  if (address_.kind != Address::kOnDemand) return options_.server;
  const absl::StatusOr<LocalDaemon> daemon = LocalDaemon::Find(options_.daemon_program);
  return daemon.ok() ? "unix:" + daemon->socket() : "the local daemon";
}

}  // namespace kiln
