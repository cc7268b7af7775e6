#include "server/service/server.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "common/text.h"
#include "common/version.h"
#include "server/base/log.h"
#include "server/service/compile_calls.h"
#include "server/service/http_port.h"
#include "server/service/unix_listener.h"

namespace kiln {
namespace {

// Replaces `max_stall` while unsent outputs exceed the queue's size limit, so that slow readers are
// dropped sooner.
constexpr Seconds kShortStall{2};

void SetUpLibraries() {
  // Debian's Abseil enables deadlock detection, which takes a global lock whenever gRPC takes one
  // of its own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // There is no matching grpc_shutdown, because the last one can sleep for ten seconds.
  grpc_init();
  gpr_set_log_function([](gpr_log_func_args* entry) {
    Log(Level::kWarning, "grpc", {{"message", entry->message}});
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& message) {
        Log(Level::kWarning, "protobuf", {{"message", message}});
      });
}

void Configure(grpc::ServerBuilder& builder, const ServerOptions& options) {
  const EngineOptions& engine = options.engine;
  builder.SetMaxReceiveMessageSize(static_cast<int>(engine.max_request_bytes));
  // Admission counts a request only after it has been read. This quota bounds the memory of
  // requests that are still being read.
  grpc::ResourceQuota quota;
  quota.Resize((size_t{1} << 30) + 2 * (engine.max_queued_bytes + engine.max_request_bytes));
  builder.SetResourceQuota(quota);
  const int keepalive_ms = static_cast<int>(options.keepalive.count() * 1000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, keepalive_ms);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  // Disable port reuse, with which a second daemon would silently take half of the first one's
  // connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

class GrpcServer final : public Server, public AsyncCompileService {
 public:
  GrpcServer(const ServerOptions& options, std::function<void()> on_drain)
      : options_(options),
        on_drain_(std::move(on_drain)),
        admission_({options.engine.max_queued_requests, options.engine.max_queued_bytes}) {}

  ~GrpcServer() override {
    http_ports_.clear();
    for (const std::unique_ptr<UnixListener>& listener : unix_listeners_) listener->Release();
    // After a drain only idle connections remain. Their clients may never respond, so wait only
    // briefly.
    if (server_)
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(50));
    calls_.reset();
    server_.reset();
  }

  absl::Status Boot() {
    // Check the flags and claim the sockets first, so that mistakes are reported before any worker
    // starts.
    absl::StatusOr<std::unique_ptr<Access>> access = Access::Load(options_.access);
    if (!access.ok()) return access.status();
    access_ = std::move(*access);
    if (absl::Status claimed = ClaimAddresses(); !claimed.ok()) return claimed;
    absl::StatusOr<std::unique_ptr<Engine>> engine = Engine::Start(options_.engine);
    if (!engine.ok()) return engine.status();
    engine_ = std::move(*engine);
    if (absl::Status started = StartGrpc(); !started.ok()) return started;
    if (absl::Status opened = OpenHttpPorts(); !opened.ok()) return opened;
    admission_.StartIdleClock();
    const v1::PoolStatus pool = engine_->pool().Status();
    Log(Level::kInfo, "serving",
        {{"version", kVersion},
         {"listen", absl::StrJoin(options_.listen, ",")},
         {"workers", int64_t{pool.workers()}},
         {"isolation", pool.isolation()},
         {"sandbox", pool.sandbox()},
         {"fingerprint", engine_->toolchain().fingerprint()}});
    for (const std::unique_ptr<UnixListener>& listener : unix_listeners_) {
      absl::Status listening = listener->Listen([this](int connection, pid_t peer) {
        access_->AddLocalPeer(connection, peer);
        grpc::AddInsecureChannelFromFd(server_.get(), connection);
      });
      if (!listening.ok()) return listening;
    }
    return absl::OkStatus();
  }

  void Tick() override {
    engine_->Tick();
    const bool overfull = admission_.load().bytes > options_.engine.max_queued_bytes;
    calls_->CancelStalled(overfull ? std::min(kShortStall, options_.max_stall)
                                   : options_.max_stall);
    ReloadTokens();
    if (options_.idle_exit > Seconds(0) && admission_.CloseIfIdleFor(options_.idle_exit)) Drain();
  }

  void Reload() override {
    ReloadTokens();
    engine_->ReloadPolicy();
  }

  void Drain() override {
    std::call_once(drain_once_, [this] {
      for (const std::unique_ptr<UnixListener>& listener : unix_listeners_) listener->Release();
      admission_.Close();
      server_->GetHealthCheckService()->Shutdown();
      Log(Level::kInfo, "draining", {{"requests", int64_t{admission_.load().requests}}});
    });
  }

  bool draining() const override { return admission_.closed(); }
  bool AwaitDrained(Seconds timeout) override { return admission_.AwaitEmpty(After(timeout)); }

  grpc::Status GetInfo(grpc::ServerContext* context, const v1::GetInfoRequest* /*request*/,
                       v1::Info* info) override {
    if (!access_->Identify(*context).authenticated) return Unauthenticated();
    *info = engine_->GetInfo();
    return grpc::Status::OK;
  }

  grpc::Status Shutdown(grpc::ServerContext* context, const v1::ShutdownRequest* /*request*/,
                        v1::ShutdownResponse* /*response*/) override {
    if (grpc::Status allowed = AuthorizeAdmin(*context, "stop"); !allowed.ok()) return allowed;
    Drain();
    on_drain_();
    return grpc::Status::OK;
  }

  grpc::Status ClearCache(grpc::ServerContext* context, const v1::ClearCacheRequest* /*request*/,
                          v1::ClearCacheResponse* /*response*/) override {
    if (grpc::Status allowed = AuthorizeAdmin(*context, "clear cache"); !allowed.ok())
      return allowed;
    const absl::Status cleared = engine_->cache() ? engine_->cache()->Clear() : absl::OkStatus();
    if (cleared.ok()) return grpc::Status::OK;
    // Clients treat INTERNAL and UNAVAILABLE as a broken connection, so neither is used here.
    return {grpc::StatusCode::FAILED_PRECONDITION,
            "the disk cache could not be emptied: " + ToValidUtf8(std::string(cleared.message()))};
  }

 private:
  absl::Status ClaimAddresses() {
    for (const std::string& address : options_.listen) {
      if (!address.starts_with("unix:")) {
        if (absl::Status safe = access_->CheckListener(address); !safe.ok()) return safe;
        tcp_addresses_.push_back(address);
        continue;
      }
      // gRPC's clients also know the spelling unix:///PATH.
      auto listener = UnixListener::Claim(address.substr(address.starts_with("unix:///") ? 7 : 5));
      if (!listener.ok()) return listener.status();
      unix_listeners_.push_back(std::move(*listener));
    }
    return absl::OkStatus();
  }

  absl::Status StartGrpc() {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    Configure(builder, options_);
    for (const std::string& address : tcp_addresses_) {
      builder.AddListeningPort(address, access_->Credentials());
    }
    builder.RegisterService(this);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      return absl::UnavailableError("cannot listen on " + absl::StrJoin(tcp_addresses_, " and ") +
                                    "; is the port in use, or the host not this machine?");
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::Compiler::service_full_name(), true);
    calls_ = std::make_unique<CompileCalls>(*this, *queue_, *engine_, *access_, admission_);
    return absl::OkStatus();
  }

  absl::Status OpenHttpPorts() {
    using Page = HttpPort::Page;
    std::map<std::string, HttpPort::Pages> ports;
    ports[options_.health_listen]["/healthz"] = [] { return Page{200, "ok\n"}; };
    ports[options_.health_listen]["/readyz"] = [this] {
      return draining() ? Page{503, "draining\n"} : Page{200, "ok\n"};
    };
    ports[options_.metrics_listen]["/metrics"] = [this] {
      return Page{200, engine_->metrics().Render(engine_->GetInfo(), admission_.load())};
    };
    ports.erase("");
    for (auto& [address, pages] : ports) {
      absl::StatusOr<std::unique_ptr<HttpPort>> port = HttpPort::Open(address, std::move(pages));
      if (!port.ok()) return port.status();
      http_ports_.push_back(std::move(*port));
    }
    return absl::OkStatus();
  }

  grpc::Status AuthorizeAdmin(const grpc::ServerContext& context, std::string_view action) const {
    const Caller caller = access_->Identify(context);
    Log(caller.admin ? Level::kInfo : Level::kWarning, caller.admin ? "admin" : "admin refused",
        {{"action", action}, {"client", caller.name}});
    if (!caller.authenticated) return Unauthenticated();
    if (caller.admin) return grpc::Status::OK;
    return {grpc::StatusCode::PERMISSION_DENIED,
            "only a caller on the server's Unix socket, or with an admin token, may do this"};
  }

  void ReloadTokens() {
    const absl::Status status = access_->ReloadTokens();
    if (std::exchange(tokens_readable_, status.ok()) && !status.ok()) {
      Log(Level::kError, "tokens not reloaded; the old ones stay valid", status);
    }
  }

  const ServerOptions options_;
  const std::function<void()> on_drain_;
  Admission admission_;
  std::unique_ptr<Access> access_;
  bool tokens_readable_ = true;
  std::vector<std::string> tcp_addresses_;
  std::vector<std::unique_ptr<UnixListener>> unix_listeners_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<CompileCalls> calls_;
  std::vector<std::unique_ptr<HttpPort>> http_ports_;
  std::once_flag drain_once_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options,
                                                      std::function<void()> on_drain) {
  SetUpLibraries();
  auto server = std::make_unique<GrpcServer>(options, std::move(on_drain));
  if (absl::Status booted = server->Boot(); !booted.ok()) return booted;
  return server;
}

}  // namespace kiln
