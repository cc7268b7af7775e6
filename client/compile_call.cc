#include "client/compile_call.h"

#include <algorithm>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <tuple>

namespace kiln {
namespace {

using Stream = grpc::ClientReaderWriter<v1::CompileMessage, v1::CompileResponse>;

// Answers each hook call on a separate thread, because the server's time limit runs for all open
// calls at once. The destructor asks the threads to stop, and waits for them.
class HookAnswers {
 public:
  HookAnswers(Stream& stream, const CallOptions& options) : stream_(stream), options_(options) {}
  ~HookAnswers() { ended_.request_stop(); }

  void Add(const v1::HookCall& chunk) {
    const auto [entry, first] = partial_.try_emplace(chunk.id(), chunk);
    if (!first) entry->second.mutable_data()->append(chunk.data());
    if (chunk.continued()) return;
    entry->second.set_continued(false);
    running_.remove_if([](const std::future<void>& answer) {
      return answer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    running_.push_back(
        std::async(std::launch::async, [this, call = std::move(entry->second)] { Answer(call); }));
    partial_.erase(entry);
  }

 private:
  void Answer(const v1::HookCall& call) {
    v1::CompileMessage message;
    if (options_.hook) *message.mutable_hook_reply() = options_.hook(call, ended_.get_token());
    message.mutable_hook_reply()->set_id(call.id());
    const std::lock_guard lock(write_mutex_);
    if (!ended_.stop_requested()) stream_.Write(message);
  }

  Stream& stream_;
  const CallOptions& options_;
  std::mutex write_mutex_;
  std::stop_source ended_;
  std::map<uint64_t, v1::HookCall> partial_;
  std::list<std::future<void>> running_;  // Last, as its threads use the rest.
};

void AddChunk(v1::Output& chunk, std::vector<v1::Output>& outputs) {
  if (outputs.empty() || !outputs.back().continued()) {
    outputs.push_back(std::move(chunk));
    return;
  }
  v1::Output& output = outputs.back();
  output.mutable_data()->append(chunk.data());
  output.mutable_kernels()->MergeFrom(chunk.kernels());
  output.mutable_assembler_log()->append(chunk.assembler_log());
  output.set_continued(chunk.continued());
}

}  // namespace

grpc::Status RunCompileCall(v1::Compiler::Stub& stub, grpc::ClientContext& context,
                            const v1::CompileMessage& request, const CallOptions& options,
                            Compilation& compilation) {
  compilation = {};
  // Corking sends the headers, the request and the end of the stream in one write.
  context.set_initial_metadata_corked(true);
  const std::unique_ptr<Stream> stream = stub.Compile(&context);
  grpc::WriteOptions write;
  if (request.request().client_hooks().empty()) write.set_last_message();
  stream->Write(request, write);

  std::vector<v1::Output> outputs;
  {
    HookAnswers hooks(*stream, options);
    v1::CompileResponse response;
    // An empty response means that the server refuses the call. It sends the status once the client
    // has closed its side of the stream.
    while (!response.has_result() && stream->Read(&response) && response.ByteSizeLong() > 0) {
      for (v1::Diagnostic& diagnostic : *response.mutable_diagnostics()) {
        compilation.diagnostics.push_back(std::move(diagnostic));
      }
      for (v1::Output& chunk : *response.mutable_outputs()) AddChunk(chunk, outputs);
      if (response.has_hook_call()) hooks.Add(response.hook_call());
    }
    compilation.result = std::move(*response.mutable_result());
  }
  const bool complete = compilation.result.outcome() != v1::OUTCOME_UNSPECIFIED &&
                        (outputs.empty() || !outputs.back().continued());
  if (!write.is_last_message()) stream->WritesDone();
  grpc::Status status = stream->Finish();
  // A complete result counts even if the connection broke after it.
  if (!complete) {
    return status.ok() ? grpc::Status(grpc::INTERNAL, "the response ended early") : status;
  }

  std::ranges::sort(outputs, {}, [](const v1::Output& output) {
    return std::tuple(output.index(), output.dump_stage());
  });
  for (v1::Output& output : outputs) {
    if (output.dump_stage() != v1::STAGE_UNSPECIFIED) {
      compilation.dumps.push_back(std::move(output));
    } else if (compilation.ok()) {
      compilation.objects.push_back(std::move(output));
    }
  }
  return grpc::Status::OK;
}

}  // namespace kiln
