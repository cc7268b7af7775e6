#include "server/flags.h"

#include <pwd.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "common/paths.h"
#include "server/pool/cpus.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr int kUsageError = 2;

// Empty if the user has no home.
std::string DefaultCacheDirectory() {
  if (const char* base = std::getenv("XDG_CACHE_HOME"); base && *base == '/') {
    return fs::path(base) / "kiln";
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home != '/') {
    const passwd* user = getpwuid(geteuid());
    if (user == nullptr) return "";
    home = user->pw_dir;
  }
  return fs::path(home) / ".cache/kiln";
}

// Adds options to one group of the help text, each with its default.
class Group {
 public:
  Group(CLI::App& app, std::string name) : app_(app), name_(std::move(name)) {}

  CLI::Option* Flag(const char* flag, bool& value, const char* help) {
    return app_.add_flag(flag, value, help)->group(name_);
  }

  template <typename Value>
  CLI::Option* Text(const char* flag, const char* type, Value& value, const char* help) {
    // Reject empty values, so that an unset shell variable cannot silently turn a safeguard off.
    const auto given = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
    return Add(flag, value, help)->type_name(type)->check(CLI::Validator(given, ""));
  }

  CLI::Option* Count(const char* flag, uint32_t& value, uint32_t most, const char* help) {
    return Add(flag, value, help)
        ->type_name("N")
        ->check(CLI::Range(1U, most).description(""))
        ->capture_default_str();
  }

  CLI::Option* Size(const char* flag, uint64_t& value, const char* help, uint64_t least = 1,
                    uint64_t most = uint64_t{1} << 50) {
    return Add(flag, value, help)
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
        ->check(CLI::Range(least, most).description(""))
        ->default_str(std::to_string(value >> 20) + "M");
  }

  CLI::Option* Time(const char* flag, Seconds& value, const char* help, double least = 0.001) {
    const auto set = [&value](double seconds) { value = Seconds(seconds); };
    return app_.add_option_function<double>(flag, set, help)
        ->group(name_)
        ->type_name("SECONDS")
        ->check(CLI::Range(least, 1e6).description(""))
        ->default_str(CLI::detail::to_string(value.count()));
  }

  // The first choice is the default.
  template <typename Value>
  CLI::Option* Choice(const char* flag, Value& value,
                      std::vector<std::pair<std::string, Value>> choices, const char* help) {
    const auto set = [&value, choices](const std::string& chosen) {
      for (const auto& [name, meaning] : choices) {
        if (name == chosen) value = meaning;
      }
    };
    return app_.add_option_function<std::string>(flag, set, help)
        ->group(name_)
        ->type_name("")
        ->check(CLI::IsMember(choices))
        ->default_str(choices[0].first);
  }

 private:
  template <typename Value>
  CLI::Option* Add(const char* flag, Value& value, const char* help) {
    return app_.add_option(flag, value, help)->group(name_);
  }

  CLI::App& app_;
  const std::string name_;
};

void AddGeneral(Group group, Flags& flags) {
  EngineOptions& engine = flags.server.engine;
  group.Flag("--version", flags.version, "Print the versions of Kiln and its toolchain");
  group.Text("--listen", "ADDRESS", flags.server.listen,
             "unix:PATH or HOST:PORT; repeatable (default: this user's socket)");
  group.Count("-j,--jobs", engine.pool.workers, 4096, "Workers (default: the usable CPUs)");
  group.Choice("--isolation", engine.pool.isolation,
               {{"process", Isolation::kProcess}, {"thread", Isolation::kThread}},
               "Where compiles run; threads are for trusted input and debuggers");
  group.Text("--policy", "FILE", engine.policy_file, "Applies to every request; SIGHUP reloads it");
  group.Text("--library-dir", "DIR", engine.library_dir, "The device libraries (*.bc)")
      ->check(CLI::ExistingDirectory.description(""));
  group.Time("--idle-exit", flags.server.idle_exit, "Exit when idle this long; 0 is never", 0);
}

void AddCache(Group group, EngineOptions& engine) {
  CacheOptions& cache = engine.cache;
  CLI::Option* off = group.Flag("--no-cache", engine.no_cache, "Cache nothing, share no work");
  group.Text("--cache-dir", "DIR", cache.directory, "Default: $XDG_CACHE_HOME/kiln, ~/.cache/kiln");
  group.Size("--cache-size", cache.disk_bytes, "On disk; 0 turns the disk tier off", 0);
  group.Size("--memory-cache-size", cache.memory_bytes, "In memory", 0);
  CLI::Option* url =
      group.Text("--shared-cache", "URL", cache.shared.url, "redis[s]://... or http[s]://...")
          ->excludes(off);
  group.Text("--shared-cache-password-file", "FILE", cache.shared.password_file, "Its password")
      ->needs(url);
  group.Text("--shared-cache-ca", "FILE", cache.shared.ca_file, "Who signs its certificate")
      ->check(CLI::ExistingFile.description(""))
      ->needs(url);
  group.Flag("--shared-cache-read-only", cache.shared.read_only, "Never write to it")->needs(url);
  group.Time("--shared-cache-timeout", cache.shared.timeout, "A slower lookup is a miss");
  group.Time("--shared-cache-connect-timeout", cache.shared.connect_timeout,
             "To set up a connection to it");
}

void AddAccess(Group group, AccessOptions& access) {
  CLI::Option* cert = group.Text("--tls-cert", "FILE", access.tls_cert, "Certificate chain (PEM)");
  CLI::Option* key = group.Text("--tls-key", "FILE", access.tls_key, "Its private key (PEM)");
  cert->needs(key);
  key->needs(cert);
  group.Text("--tls-client-ca", "FILE", access.tls_client_ca, "Require clients that it has signed")
      ->needs(cert);
  group.Text("--token-file", "FILE", access.token_file, "Require one of these tokens, one a line");
  group.Text("--admin-token-file", "FILE", access.admin_token_file,
             "Tokens that may also stop the daemon and clear its cache");
  group.Flag("--behind-proxy", access.behind_proxy, "Tell clients apart by x-forwarded-for");
  group.Flag("--insecure", access.insecure,
             "Listen beyond loopback without encryption or authentication");
}

void AddLimits(Group group, ServerOptions& server) {
  EngineOptions& engine = server.engine;
  group.Size("--max-request-size", engine.max_request_bytes, "One request", 1, uint64_t{1} << 30);
  group.Size("--max-output-size", engine.max_output_bytes, "Its outputs", 1, uint64_t{1} << 30);
  group.Count("--max-nesting-depth", engine.max_nesting_depth, 1 << 20, "Of brackets, operations");
  group.Time("--max-job-seconds", engine.pool.limits.time, "One task, once it runs");
  group.Size("--max-job-memory", engine.pool.limits.memory_bytes, "One worker");
  group.Time("--max-hook-seconds", engine.max_hook_time, "For a client to answer a hook");
  group
      .Count("--max-hook-tasks", engine.pool.max_hook_tasks, 8192,
             "Tasks with client hooks under way (default: twice --jobs, at least 8)")
      ->default_str("");
  group.Count("--max-queued-requests", engine.max_queued_requests, 1 << 20, "Requests in flight");
  group.Size("--max-queued-size", engine.max_queued_bytes, "Their inputs and unsent outputs");
  group.Time("--max-stall-seconds", server.max_stall, "For a client to send or take a message");
  group.Time("--keepalive-seconds", server.keepalive, "Between pings to a silent peer");
}

void AddOperations(Group group, Flags& flags) {
  group.Text("--metrics-listen", "HOST:PORT", flags.server.metrics_listen, "Serve HTTP /metrics");
  group.Text("--health-listen", "HOST:PORT", flags.server.health_listen,
             "Serve HTTP /healthz and /readyz");
  group.Text("--log-file", "FILE", flags.log.file, "In place of standard error; rotated");
  group.Choice("--log-format", flags.log.json, {{"text", false}, {"json", true}}, "");
  group.Choice("--log-level", flags.log.level,
               {{"info", Level::kInfo}, {"warning", Level::kWarning}, {"error", Level::kError}},
               "At info, each request is logged");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  EngineOptions& engine = flags.server.engine;
  engine.pool.workers = UsableCpus();
  engine.library_dir = ExecutablePath().parent_path().parent_path() / "lib/kiln";

  CLI::App app("Kiln's daemon: compiles GPU code for `kiln` and other gRPC clients.", "kilnd");
  app.footer("A SIZE is in bytes, or has a unit: 64K, 512M, 2G.");
  app.get_formatter()->column_width(40);
  AddGeneral({app, "Options"}, flags);
  AddCache({app, "Cache"}, engine);
  AddAccess({app, "Remote access"}, flags.server.access);
  AddLimits({app, "Limits"}, flags.server);
  AddOperations({app, "Operations"}, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }

  if (app.count("--max-hook-tasks") == 0) {
    engine.pool.max_hook_tasks = std::max(engine.pool.max_hook_tasks, 2 * engine.pool.workers);
  }
  if (engine.cache.directory.empty()) engine.cache.directory = DefaultCacheDirectory();
  if (flags.server.listen.empty() && !flags.version) {
    const absl::StatusOr<fs::path> socket = DefaultSocketPath();
    if (!socket.ok()) {
      std::cerr << "kilnd: " << socket.status().message() << '\n';
      return 1;
    }
    flags.server.listen.push_back("unix:" + socket->string());
  }
  return flags;
}

}  // namespace kiln
