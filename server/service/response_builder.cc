#include "server/service/response_builder.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace kiln {
namespace {

// Half of the maximum response size that the API promises, which leaves room for names and framing.
constexpr size_t kResponseBytes = size_t{1} << 20;
constexpr size_t kFramingBytes = 32;
// Limits on the lists in a result, which can also hold up to kResponseBytes of missing files.
constexpr size_t kMaxRejectedBytes = 512 << 10;
constexpr size_t kMaxKeyBytes = 256 << 10;
constexpr size_t kMaxTextBytes = 64 << 10;
// No GPU can launch a kernel with this many parameters, and a report that lists this many still
// fits in a response.
constexpr int kMaxParameters = 32 << 10;
// These limits apply separately to errors and to warnings. Notes count with their diagnostic.
constexpr size_t kMaxDiagnostics = 1000;
constexpr size_t kMaxDiagnosticBytes = size_t{1} << 20;

// Truncates a name or a message. They come from the input, so they can be of any length.
std::string Truncated(const std::string& text) {
  return text.size() <= kMaxTextBytes ? text : ToValidUtf8(text, kMaxTextBytes);
}

std::string_view TakeChunk(std::string_view& data) {
  const std::string_view chunk = data.substr(0, kResponseBytes);
  data.remove_prefix(chunk.size());
  return chunk;
}

// Keeps as many of the first kernel reports as fit in a result. Returns the number left out.
size_t TrimRejected(v1::Result& result) {
  google::protobuf::RepeatedPtrField<v1::RejectedUnit> units;
  units.Swap(result.mutable_rejected());
  size_t bytes = 0;
  size_t left_out = 0;
  for (v1::RejectedUnit& unit : units) {
    unit.set_module(Truncated(unit.module()));
    unit.set_target(Truncated(unit.target()));
    bytes += unit.module().size() + unit.target().size() + kFramingBytes;
    int kept = 0;
    for (v1::KernelReport& kernel : *unit.mutable_kernels()) {
      kernel.set_name(Truncated(kernel.name()));
      bytes += kernel.ByteSizeLong() + kFramingBytes;
      kept += bytes <= kMaxRejectedBytes;
    }
    left_out += unit.kernels_size() - kept;
    unit.mutable_kernels()->DeleteSubrange(kept, unit.kernels_size() - kept);
    if (kept > 0) *result.add_rejected() = std::move(unit);
  }
  return left_out;
}

// Keeps the first items, up to `limit` bytes in all. Returns the number left out.
template <typename Message>
size_t Trim(google::protobuf::RepeatedPtrField<Message>& items, size_t limit) {
  size_t bytes = 0;
  int kept = 0;
  for (const Message& item : items) {
    bytes += item.ByteSizeLong() + kFramingBytes;
    kept += bytes <= limit;
  }
  const int left_out = items.size() - kept;
  items.DeleteSubrange(kept, left_out);
  return left_out;
}

}  // namespace

v1::CompileResponse& ResponseBuilder::ResponseWithRoom(size_t bytes) {
  bytes += kFramingBytes;
  if (responses_.empty() || responses_.back().has_hook_call() ||
      last_bytes_ + bytes > kResponseBytes) {
    responses_.emplace_back();
    last_bytes_ = 0;
  }
  last_bytes_ += bytes;
  return responses_.back();
}

bool ResponseBuilder::Add(const v1::Diagnostic& diagnostic) {
  if (diagnostic.severity() != v1::NOTE) {
    current_ = diagnostic.severity() == v1::ERROR ? &errors_ : &warnings_;
  }
  if (!current_ || current_->count >= kMaxDiagnostics || current_->bytes >= kMaxDiagnosticBytes) {
    current_ = nullptr;
    ++dropped_;
    return false;
  }
  v1::Diagnostic copy = diagnostic;
  for (std::string* text : {copy.mutable_message(), copy.mutable_file(), copy.mutable_module(),
                            copy.mutable_target()}) {
    *text = Truncated(*text);
  }
  const size_t bytes = copy.ByteSizeLong();
  ++current_->count;
  current_->bytes += bytes;
  *ResponseWithRoom(bytes).add_diagnostics() = std::move(copy);
  return true;
}

void ResponseBuilder::Add(const v1::Output& output, uint32_t index, const std::string& module,
                          v1::CacheTier tier) {
  v1::Output head;
  head.set_index(index);
  head.set_module(Truncated(module));
  head.set_target(Truncated(output.target()));
  head.set_extension(output.extension());
  head.set_dump_stage(output.dump_stage());
  head.set_cache(tier);
  std::string_view data = output.data();
  std::string_view log = output.assembler_log();
  auto kernel = output.kernels().begin();
  for (bool more = true; more;) {
    v1::Output chunk = std::exchange(head, {});
    chunk.set_data(std::string(TakeChunk(data)));
    if (chunk.data().empty()) chunk.set_assembler_log(std::string(TakeChunk(log)));
    size_t bytes = chunk.ByteSizeLong();
    for (; kernel != output.kernels().end() && bytes < kResponseBytes; ++kernel) {
      v1::KernelReport& report = *chunk.add_kernels() = *kernel;
      report.set_name(Truncated(report.name()));
      if (report.parameters_size() > kMaxParameters) {
        report.clear_parameters();
        report.add_unknown_figures("parameters");
      }
      bytes += report.ByteSizeLong() + kFramingBytes;
    }
    more = !data.empty() || !log.empty() || kernel != output.kernels().end();
    chunk.set_continued(more);
    *ResponseWithRoom(bytes).add_outputs() = std::move(chunk);
  }
}

void ResponseBuilder::Add(const v1::HookCall& call) {
  std::string_view data = call.data();
  do {
    v1::HookCall chunk;
    chunk.set_id(call.id());
    chunk.set_stage(call.stage());
    chunk.set_max_reply_bytes(call.max_reply_bytes());
    chunk.set_module(Truncated(call.module()));
    chunk.set_target(Truncated(call.target()));
    chunk.set_data(std::string(TakeChunk(data)));
    chunk.set_continued(!data.empty());
    v1::CompileResponse& response = ResponseWithRoom(chunk.ByteSizeLong());
    *response.mutable_hook_call() = std::move(chunk);
  } while (!data.empty());
}

void ResponseBuilder::Finish(v1::Result result) {
  const auto note_left_out = [&](size_t count, const char* what) {
    if (count == 0) return;
    v1::Diagnostic& note = *ResponseWithRoom(0).add_diagnostics();
    note.set_severity(v1::NOTE);
    note.set_message(absl::StrCat(count, " more ", what, " were left out"));
  };
  note_left_out(dropped_, "diagnostics");
  note_left_out(TrimRejected(result), "reports of rejected kernels");
  note_left_out(Trim(*result.mutable_cache_keys(), kMaxKeyBytes), "cache keys");
  // No note is needed here: once the client attaches the listed files and retries, it is told about
  // the rest.
  Trim(*result.mutable_missing_files(), kResponseBytes);
  v1::CompileResponse& response = ResponseWithRoom(result.ByteSizeLong());
  *response.mutable_result() = std::move(result);
}

std::vector<v1::CompileResponse> ResponseBuilder::Take() { return std::exchange(responses_, {}); }

}  // namespace kiln
