// Kiln's C++ client library.
//
// A Client is safe to use from many threads, whose calls share one connection. Each call blocks
// until it is done. It waits while the server is busy, retries when a connection breaks, and
// attaches the files that the input names.
#ifndef KILN_CLIENT_CLIENT_H_
#define KILN_CLIENT_CLIENT_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln {

class Connection;

struct ClientOptions {
  // From KILN_SERVER, KILN_TLS_CA, KILN_TLS_CERT, KILN_TLS_KEY and KILN_TOKEN_FILE.
  static ClientOptions FromEnvironment();

  // "unix:PATH", "HOST:PORT" or "tls://HOST:PORT". If empty, this user's own
  // daemon, which is started on demand.
  std::string server;
  // PEM files. Any of them turns TLS on for a HOST:PORT. Without `tls_ca`, the
  // system's authorities are trusted.
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  // A file that holds a bearer token. A token is sent to a non-loopback address only over TLS.
  std::string token_file;
  // How long to keep trying after a connection fails. By default 10 seconds if
  // it broke, and 1 second if the server was not reached at all.
  std::optional<double> retry_seconds;
  // Compiles on this user's own daemon, with a warning, if `server` is unreachable.
  bool fallback_local = false;
  // The daemon to start on demand. By default this is the kilnd in the running program's directory,
  // or else the one on PATH.
  std::filesystem::path daemon_program;

  bool operator==(const ClientOptions&) const = default;
};

struct CallOptions {
  // Where relative names in the input are looked up; by default the working directory.
  std::filesystem::path directory;
  // Answers the request's `client_hooks`. Each call arrives complete, not in chunks, and runs on a
  // separate thread. The function should return soon after the token requests a stop.
  std::function<v1::HookReply(const v1::HookCall&, std::stop_token)> hook;
  // Cancels the call.
  std::stop_token stop;
};

// Everything that the server returned for one request.
struct Compilation {
  bool ok() const { return result.outcome() == v1::OUTCOME_SUCCESS; }

  v1::Result result;
  std::vector<v1::Diagnostic> diagnostics;
  // Complete outputs, in the input's order. There are objects only if `ok()`.
  std::vector<v1::Output> objects;
  std::vector<v1::Output> dumps;
  // The files that the input names and whose contents were sent with it.
  std::vector<std::string> attached_files;
  // Whether the local daemon did the work, because `ClientOptions::server` was unreachable.
  bool fell_back = false;
};

class Client {
 public:
  // Checks the options, and fails with INVALID_ARGUMENT if they are wrong. The connection is opened
  // by the first call.
  static absl::StatusOr<std::unique_ptr<Client>> Create(const ClientOptions& options);
  ~Client();

  // A failed compile is returned as a Compilation with error diagnostics. An error status means
  // that the server was unreachable or refused the request, or that the call was cancelled.
  absl::StatusOr<Compilation> Compile(v1::CompileRequest request, const CallOptions& options = {});

  absl::StatusOr<v1::Info> GetInfo();
  absl::Status ClearCache();

  // Asks the server to finish its work and exit. For a server on a Unix socket, also waits until it
  // has exited. This never starts a daemon, and returns NOT_FOUND if this user has none.
  absl::Status Shutdown();

  // The server's address.
  std::string address() const;

 private:
  Client(std::unique_ptr<Connection> server, std::unique_ptr<Connection> fallback);

  const std::unique_ptr<Connection> server_;
  const std::unique_ptr<Connection> fallback_;  // Null unless asked for.
};

}  // namespace kiln

#endif  // KILN_CLIENT_CLIENT_H_
