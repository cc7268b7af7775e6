#ifndef KILN_CLIENT_CLI_SESSION_H_
#define KILN_CLIENT_CLI_SESSION_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

#include "client/cli/console.h"
#include "client/client.h"

namespace kiln::cli {

// Keeps one client, and so one connection, for each set of options. Thread-safe.
class ClientPool {
 public:
  absl::StatusOr<Client*> Get(const ClientOptions& options) {
    const std::lock_guard lock(mutex_);
    for (const auto& [known, client] : clients_) {
      if (known == options) return client.get();
    }
    absl::StatusOr<std::unique_ptr<Client>> client = Client::Create(options);
    if (!client.ok()) return client.status();
    return clients_.emplace_back(options, *std::move(client)).second.get();
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<ClientOptions, std::unique_ptr<Client>>> clients_;
};

// The environment that a command runs in: either its own process, or one request to a Bazel worker.
struct Session {
  Console& console;
  ClientPool& clients;
  // The base directory for relative paths. If empty, the working directory is used.
  std::filesystem::path directory;
  std::stop_token stop;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_SESSION_H_
