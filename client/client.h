// Kiln's C++ client library.
//
// A Client is safe to use from many threads, whose calls share one connection.
// Each call blocks until it is done. It waits while the server is busy, sends
// again when a connection breaks, and attaches the files that the input names.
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
  // Holds a bearer token. Beyond loopback it needs TLS.
  std::string token_file;
  // How long to keep trying after a connection fails. By default 10 seconds if
  // it broke, and 1 second if the server was not reached at all.
  std::optional<double> retry_seconds;
  // Compiles on this user's own daemon, with a warning, if `server` is unreachable.
  bool fallback_local = false;
  // What to start on demand. By default the kilnd beside the running program,
  // else the one on PATH.
  std::filesystem::path daemon_program;

  bool operator==(const ClientOptions&) const = default;
};

struct CallOptions {
  // Where relative names in the input are looked up; by default the working directory.
  std::filesystem::path directory;
  // Answers the request's `client_hooks`. It gets each call whole, on a thread of
  // its own, and should return soon after the token asks it to stop.
  std::function<v1::HookReply(const v1::HookCall&, std::stop_token)> hook;
  // Cancels the call.
  std::stop_token stop;
};

// All that came of one request.
struct Compilation {
  bool ok() const { return result.outcome() == v1::OUTCOME_SUCCESS; }

  v1::Result result;
  std::vector<v1::Diagnostic> diagnostics;
  // Whole, and in the input's order. There are objects only if `ok()`.
  std::vector<v1::Output> objects;
  std::vector<v1::Output> dumps;
  // The files that the input names and whose contents were sent with it.
  std::vector<std::string> attached_files;
  // The local daemon did the work, in place of `ClientOptions::server`.
  bool fell_back = false;
};

class Client {
 public:
  // Checks the options; the first call connects. Fails with INVALID_ARGUMENT.
  static absl::StatusOr<std::unique_ptr<Client>> Create(const ClientOptions& options);
  ~Client();

  // A compile that fails is a Compilation with error diagnostics. A status means
  // that the server was unreachable or refused, or that the call was cancelled.
  absl::StatusOr<Compilation> Compile(v1::CompileRequest request, const CallOptions& options = {});

  absl::StatusOr<v1::Info> GetInfo();
  absl::Status ClearCache();

  // Has the server finish its work and exit, and waits for that if it is on this
  // machine's Unix socket. Starts no daemon: NOT_FOUND if this user has none.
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
