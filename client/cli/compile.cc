// A few threads take inputs in order. Each reads one, calls the server and writes the
// outputs, so only the inputs in flight are in memory. One input needs no thread.
#include "client/cli/compile.h"

#include <re2/re2.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <thread>

#include "client/cli/chunks.h"
#include "client/cli/depfile.h"
#include "client/cli/destination.h"
#include "client/cli/file_writer.h"
#include "client/cli/hook_command.h"
#include "client/cli/reporter.h"
#include "client/diagnostic.h"
#include "client/request_files.h"
#include "common/files.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

// Enough for the server's next jobs to be queued while results travel.
constexpr size_t kSpareCalls = 2;
constexpr size_t kFewInputs = 4;

// Takes the line and the column out of an error that starts "PATH:LINE:COLUMN: ".
v1::Diagnostic PolicyError(const std::string& path, const absl::Status& status) {
  v1::Diagnostic error = ClientDiagnostic(v1::ERROR, "setup", status.message());
  const std::string file = ToValidUtf8(path);
  if (!error.message().starts_with(file + ":")) return error;
  uint32_t line = 0;
  uint32_t column = 0;
  std::string message = error.message().substr(file.size() + 1);
  RE2::FullMatch(std::string(message), R"((?s)(\d+):(\d+):(.*))", &line, &column, &message);
  error.set_file(file);
  error.set_line(line);
  error.set_column(column);
  if (message.ends_with('.')) message.pop_back();
  error.set_message("bad policy:" + message + " (docs/policies.md describes the format)");
  return error;
}

class Batch {
 public:
  Batch(const Invocation& invocation, const Session& session, Client& client)
      : invocation_(invocation),
        session_(session),
        client_(client),
        destination_(invocation, session),
        reporter_(invocation, session.console),
        shared_(invocation.request),
        turns_(invocation.inputs.size()) {}

  ExitStatus Run() {
    if (const absl::Status usable = destination_.Check(); !usable.ok()) {
      session_.console.Fail(usable);
      return kUsage;
    }
    if (destination_.NeedsBundle()) shared_.mutable_options()->set_emit(v1::EMIT_BUNDLE);
    ReadSharedFiles();
    OrderEqualStems();
    {
      std::vector<std::jthread> helpers(Concurrency() - 1);
      for (std::jthread& helper : helpers) helper = std::jthread([this] { Work(); });
      Work();
    }
    if (status_ != kDone || invocation_.depfile.empty()) return status_;
    const absl::Status written = WriteDepfile();
    if (!written.ok()) session_.console.Fail(written);
    return written.ok() ? kDone : kFailed;
  }

 private:
  struct Turn {
    // The input before this one that has the same stem.
    std::optional<size_t> after;
    std::atomic<bool> written = false;
  };

  // An error that makes it pointless to try the remaining inputs.
  struct Obstacle {
    ExitStatus status;
    v1::Diagnostic error;
  };

  void ReadSharedFiles() {
    for (const std::string& name : invocation_.libraries) {
      if (absl::Status added = AddLibraryFile(name, session_.directory, shared_); !added.ok()) {
        obstacle_ = {kFailed, ClientDiagnostic(v1::ERROR, "setup", added.message())};
        return;
      }
    }
    for (const std::string& name : invocation_.policies) {
      const std::string path = session_.directory / name;
      if (absl::Status added = AddPolicyFile(path, shared_); !added.ok()) {
        obstacle_ = {kFailed, PolicyError(path, added)};
        return;
      }
    }
    // These come last, so that the hooks of a policy file keep their numbers.
    for (const v1::Stage stage : invocation_.dumps) {
      v1::Hook& hook = *shared_.mutable_policy()->add_hooks();
      hook.set_stage(stage);
      hook.set_capture(true);
    }
  }

  // Inputs whose outputs could collide write in order, and so get the same names each time.
  void OrderEqualStems() {
    std::map<std::string, std::optional<size_t>> last;
    for (size_t i = 0; i < turns_.size(); ++i) {
      turns_[i].after = std::exchange(last[StemOf(invocation_.inputs[i])], i);
    }
  }

  size_t Concurrency() {
    const size_t inputs = invocation_.inputs.size();
    if (invocation_.jobs != 0) return std::min<size_t>(inputs, invocation_.jobs);
    if (inputs <= kFewInputs || obstacle_) return std::min(inputs, kFewInputs);
    const absl::StatusOr<v1::Info> info = client_.GetInfo();
    const size_t workers = info.ok() ? info->pool().workers() : std::thread::hardware_concurrency();
    return std::min(inputs, workers + kSpareCalls);
  }

  void Work() {
    for (size_t index; (index = next_++) < turns_.size();) {
      Job job{.input = invocation_.inputs[index]};
      job.name = job.input == kStandardStream ? "<stdin>" : ToValidUtf8(job.input);
      Compile(job);
      Turn& turn = turns_[index];
      if (turn.after) turns_[*turn.after].written.wait(false);
      destination_.Write(job);
      turn.written = true;
      turn.written.notify_all();
      reporter_.Report(index, job);
      Record(job);
    }
  }

  absl::StatusOr<Source> Read(const std::string& input) const {
    if (input != kStandardStream) return Source::Open(session_.directory / input);
    absl::StatusOr<std::string> text = ReadStandardInput();
    if (!text.ok()) return text.status();
    return Source(*std::move(text));
  }

  void Compile(Job& job) {
    if (const std::lock_guard lock(mutex_); obstacle_) {
      return job.Fail(obstacle_->status, obstacle_->error);
    }
    absl::StatusOr<Source> source = Read(job.input);
    if (!source.ok()) {
      return job.Fail(kFailed, ClientDiagnostic(v1::ERROR, "read", source.status().message()));
    }
    job.source = *std::move(source);
    const auto send = [&](std::string content) { return Send(job.name, std::move(content)); };
    absl::StatusOr<Compilation> compilation =
        invocation_.split.input_marker.empty()
            ? job.weights.Compile(job.source, shared_, send)
            : CompileChunks(job.source.text(), invocation_.split, send);
    if (!compilation.ok()) return FailCall(compilation.status(), job);
    job.compilation = *std::move(compilation);
    if (!job.compilation.ok()) job.status = kFailed;
  }

  absl::StatusOr<Compilation> Send(const std::string& name, std::string content) {
    v1::CompileRequest request = shared_;
    request.mutable_input()->set_name(name);
    request.mutable_input()->set_content(std::move(content));
    const auto hook = [this](const v1::HookCall& call, const std::stop_token& stop) {
      return RunHookCommands(invocation_.hooks, call, session_, stop);
    };
    return client_.Compile(std::move(request),
                           {.directory = session_.directory, .hook = hook, .stop = session_.stop});
  }

  void FailCall(const absl::Status& status, Job& job) {
    const bool only_this = absl::IsResourceExhausted(status) || absl::IsDeadlineExceeded(status);
    const Obstacle failure{
        absl::IsInvalidArgument(status) ? kUsage : kServerError,
        ClientDiagnostic(v1::ERROR, only_this ? "queue" : "connect", status.message())};
    job.Fail(failure.status, failure.error);
    const std::lock_guard lock(mutex_);
    if (!only_this) obstacle_ = failure;
  }

  void Record(const Job& job) {
    const std::lock_guard lock(mutex_);
    status_ = std::max(status_, job.status);
    if (invocation_.depfile.empty()) return;
    for (const WrittenFile& file : job.object_files) written_.push_back(file.path);
    std::ranges::copy(job.compilation.attached_files, std::back_inserter(read_));
    if (job.input != kStandardStream) read_.push_back(job.input);
  }

  absl::Status WriteDepfile() {
    std::ranges::copy(invocation_.libraries, std::back_inserter(read_));
    std::ranges::copy(invocation_.policies, std::back_inserter(read_));
    std::ranges::sort(written_);
    // Build tools differ in what a relative path starts from. One that names its target
    // by an absolute path gets the rest in that form too.
    if (invocation_.depfile_target.starts_with('/')) {
      std::error_code ignored;
      const std::filesystem::path base =
          std::filesystem::current_path(ignored) / session_.directory;
      for (std::string& path : read_) path = base / path;
    }
    if (!invocation_.depfile_target.empty()) written_ = {invocation_.depfile_target};
    const absl::StatusOr<std::string> rule = FormatDepfile(written_, read_);
    if (!rule.ok()) return rule.status();
    return WriteFiles({{session_.directory / invocation_.depfile, {{*rule}}}});
  }

  const Invocation& invocation_;
  const Session& session_;
  Client& client_;
  Destination destination_;
  Reporter reporter_;
  v1::CompileRequest shared_;
  std::vector<Turn> turns_;
  std::atomic<size_t> next_ = 0;
  std::mutex mutex_;
  std::optional<Obstacle> obstacle_;  // While threads run, guarded by mutex_, as is the rest.
  ExitStatus status_ = kDone;
  std::vector<std::string> written_;
  std::vector<std::string> read_;
};

}  // namespace

ExitStatus RunCompile(const Invocation& invocation, const Session& session, Client& client) {
  return Batch(invocation, session, client).Run();
}

}  // namespace kiln::cli
