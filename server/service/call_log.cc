#include "server/service/call_log.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/base/log.h"

namespace kiln {
namespace {

constexpr size_t kMaxInputBytes = 1024;
constexpr size_t kMaxNameBytes = 64;
constexpr size_t kMaxChips = 32;

std::string Reason(const v1::Result& result, const std::string& stage) {
  if (result.outcome() == v1::OUTCOME_SUCCESS) return "";
  if (result.outcome() == v1::OUTCOME_LIMIT) return "limit in " + stage;
  if (result.outcome() == v1::OUTCOME_CRASHED) return "crash in " + stage;
  if (!result.missing_files().empty()) return "missing files";
  // The stages at which rules and hooks run are named in capitals.
  return (!stage.empty() && absl::ascii_isupper(stage[0]) ? "rejected at " : "error in ") + stage;
}

}  // namespace

void CallLog::NoteRequest(const v1::CompileRequest& request) {
  input_ = request.input().name().substr(0, kMaxInputBytes);
  for (const std::string& target : request.targets()) NoteTarget(target);
}

void CallLog::NoteTarget(const std::string& target) {
  if (chips_.size() < kMaxChips) chips_.insert(target.substr(0, kMaxNameBytes));
}

void CallLog::NoteResponse(const v1::CompileResponse& response) {
  for (const v1::Diagnostic& diagnostic : response.diagnostics()) {
    if (diagnostic.severity() == v1::ERROR && failed_stage_.empty())
      failed_stage_ = diagnostic.stage().substr(0, kMaxNameBytes);
  }
  for (const v1::Output& output : response.outputs()) {
    // Only an output's first chunk has an extension.
    if (!output.extension().empty()) ++(output.cache() == v1::CACHE_MISS ? compiled_ : cached_);
  }
  if (!response.has_result()) return;
  reason_ = Reason(response.result(), failed_stage_);
  stages_ = absl::StrJoin(
      response.result().timings(), ",", [](std::string* text, const v1::Timing& timing) {
        absl::StrAppendFormat(text, "%s:%.4f", timing.stage().substr(0, kMaxNameBytes),
                              timing.seconds());
      });
}

void CallLog::Write(const std::string& id, const std::string& client, Ending ending,
                    Seconds elapsed) const {
  Log(Level::kInfo, "compile",
      {{"request_id", id},
       {"client", client},
       {"input", input_},
       {"outcome", EndingName(ending)},
       {"compiled", compiled_},
       {"cached", cached_},
       {"seconds", elapsed.count()},
       {"chips", absl::StrJoin(chips_, ",")},
       {"stages", stages_},
       {"reason", reason_}});
}

}  // namespace kiln
