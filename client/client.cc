#include "client/client.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <limits>

#include "absl/strings/str_cat.h"
#include "client/address.h"
#include "client/attachments.h"
#include "client/compile_call.h"
#include "client/connection.h"
#include "client/diagnostic.h"
#include "common/descriptor.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln {
namespace {

// The server reports a timeout itself, so the client's deadline is this much later. It matters only
// if the server is dead.
constexpr double kTimeoutGraceSeconds = 5;
constexpr double kQuerySeconds = 60;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string RoutingKey(const v1::CompileRequest& request) {
  uint64_t hash = 0;
  const auto add = [&](const std::string& bytes) {
    hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  };
  add(request.input().content());
  for (const std::string& target : request.targets()) add(target);
  add(request.options().SerializeAsString());
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

// Sends the request. While the server reports missing files, attaches them and sends it again.
absl::StatusOr<Compilation> CompileOn(Connection& connection, v1::CompileMessage& message,
                                      const CallOptions& options) {
  v1::CompileRequest& request = *message.mutable_request();
  const double timeout = request.timeout_seconds();
  const CallPlan plan{.seconds = timeout > 0 ? timeout + kTimeoutGraceSeconds : 0,
                      .stop = options.stop,
                      .routing_key = RoutingKey(request)};
  Compilation compilation;
  while (true) {
    if (message.ByteSizeLong() > std::numeric_limits<int>::max()) {
      return absl::ResourceExhaustedError("the request is over 2 GiB; split the input");
    }
    absl::Status status =
        connection.Call(plan, [&](v1::Compiler::Stub& stub, grpc::ClientContext& context) {
          return RunCompileCall(stub, context, message, options, compilation);
        });
    if (!status.ok()) return status;
    if (compilation.ok() || compilation.result.missing_files().empty()) break;

    const int before = request.attachments_size();
    std::vector<v1::Diagnostic> errors =
        AttachFiles(compilation.result.missing_files(), options.directory, request);
    if (!errors.empty()) {
      compilation.diagnostics = std::move(errors);
      break;
    }
    if (request.attachments_size() == before) break;
  }
  for (const v1::File& file : request.attachments()) {
    if (!file.has_identity()) compilation.attached_files.push_back(file.name());
  }
  return compilation;
}

}  // namespace

ClientOptions ClientOptions::FromEnvironment() {
  return {.server = Variable("KILN_SERVER"),
          .tls_ca = Variable("KILN_TLS_CA"),
          .tls_cert = Variable("KILN_TLS_CERT"),
          .tls_key = Variable("KILN_TLS_KEY"),
          .token_file = Variable("KILN_TOKEN_FILE")};
}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const ClientOptions& options) {
  absl::StatusOr<Address> address = ParseAddress(options);
  if (!address.ok()) return address.status();
  std::unique_ptr<Connection> fallback;
  if (options.fallback_local && address->kind != Address::kOnDemand) {
    fallback = std::make_unique<Connection>(
        Address{}, ClientOptions{.daemon_program = options.daemon_program});
  }
  return std::unique_ptr<Client>(
      new Client(std::make_unique<Connection>(*std::move(address), options), std::move(fallback)));
}

Client::Client(std::unique_ptr<Connection> server, std::unique_ptr<Connection> fallback)
    : server_(std::move(server)), fallback_(std::move(fallback)) {}

Client::~Client() = default;

absl::StatusOr<Compilation> Client::Compile(v1::CompileRequest request,
                                            const CallOptions& options) {
  v1::CompileMessage message;
  *message.mutable_request() = std::move(request);
  if (fallback_ == nullptr) return CompileOn(*server_, message, options);

  absl::StatusOr<Compilation> compilation =
      server_->RecentlyUnreachable() ? absl::UnavailableError("cannot reach " + server_->name())
                                     : CompileOn(*server_, message, options);
  if (!absl::IsUnavailable(compilation.status())) return compilation;
  const std::string notice =
      absl::StrCat("falling back to the local daemon: ", compilation.status().message());
  compilation = CompileOn(*fallback_, message, options);
  if (!compilation.ok()) {
    return absl::Status(compilation.status().code(),
                        absl::StrCat(compilation.status().message(), " (after ", notice, ")"));
  }
  compilation->fell_back = true;
  compilation->diagnostics.insert(compilation->diagnostics.begin(),
                                  ClientDiagnostic(v1::WARNING, "connect", notice));
  return compilation;
}

absl::StatusOr<v1::Info> Client::GetInfo() {
  v1::Info info;
  absl::Status status = server_->Call({.seconds = kQuerySeconds},
                                      [&](v1::Compiler::Stub& stub, grpc::ClientContext& context) {
                                        return stub.GetInfo(&context, {}, &info);
                                      });
  if (!status.ok()) return status;
  return info;
}

absl::Status Client::ClearCache() {
  return server_->Call({}, [](v1::Compiler::Stub& stub, grpc::ClientContext& context) {
    v1::ClearCacheResponse response;
    return stub.ClearCache(&context, {}, &response);
  });
}

absl::Status Client::Shutdown() {
  // Never retry, because behind a proxy a second attempt would stop a second replica.
  Descriptor process;
  absl::Status status = server_->Call(
      {.seconds = kQuerySeconds, .once = true},
      [&](v1::Compiler::Stub& stub, grpc::ClientContext& context) {
        process = Descriptor(static_cast<int>(syscall(SYS_pidfd_open, server_->server_pid(), 0)));
        v1::ShutdownResponse response;
        return stub.Shutdown(&context, {}, &response);
      });
  if (status.ok() && process) {
    pollfd exited{.fd = process.get(), .events = POLLIN};
    TEMP_FAILURE_RETRY(poll(&exited, 1, -1));
  }
  return status;
}

std::string Client::address() const { return server_->name(); }

}  // namespace kiln
