#include "client/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/files.h"
#include "common/tokens.h"

namespace kiln {
namespace {

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Keepalive pings detect a dead server during a compile that has no deadline.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

absl::Status ReadPem(const std::string& path, const std::string& label, std::string& pem) {
  if (path.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return absl::InvalidArgumentError(content.status().message());
  // Given an empty file, gRPC would trust the system's authorities instead.
  if (content->find(label + "-----") == std::string::npos) {
    return absl::InvalidArgumentError("'" + path + "' holds no " + absl::AsciiStrToLower(label) +
                                      " in PEM form");
  }
  pem = *std::move(content);
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<grpc::Channel> ChannelOnSocket(Descriptor socket) {
  grpc::ChannelArguments arguments = Arguments();
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  // A local socket does not need the pings with which gRPC sizes its flow-control window.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  return grpc::CreateCustomInsecureChannelFromFd("kilnd", socket.release(), arguments);
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> ChannelToHost(const Address& address,
                                                             const ClientOptions& options) {
  grpc::ChannelArguments arguments = Arguments();
  // `Connection` does its own retrying. It uses a new channel each time, so that gRPC's
  // reconnection back-off does not delay it.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long connecting may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5'000);
  // Use an HTTP proxy from the environment only for TLS to a remote host. The proxy must not see
  // plaintext, and cannot reach our loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, address.kind == Address::kTls && !address.loopback);
  const std::string target = "dns:///" + address.target;
  if (address.kind != Address::kTls) {
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }
  grpc::SslCredentialsOptions tls;
  absl::Status status = ReadPem(options.tls_ca, "CERTIFICATE", tls.pem_root_certs);
  status.Update(ReadPem(options.tls_cert, "CERTIFICATE", tls.pem_cert_chain));
  status.Update(ReadPem(options.tls_key, "PRIVATE KEY", tls.pem_private_key));
  if (!status.ok()) return status;
  return grpc::CreateCustomChannel(target, grpc::SslCredentials(tls), arguments);
}

absl::StatusOr<std::string> ReadToken(const ClientOptions& options) {
  if (options.token_file.empty()) return "";
  const absl::StatusOr<std::string> content = ReadFile(options.token_file);
  if (!content.ok()) return absl::InvalidArgumentError(content.status().message());
  const std::vector<std::string> tokens = ParseTokens(*content);
  if (!tokens.empty() && std::ranges::all_of(tokens[0], absl::ascii_isgraph)) return tokens[0];
  return absl::InvalidArgumentError("'" + options.token_file +
                                    "' must start with a token in printable ASCII");
}

}  // namespace kiln
