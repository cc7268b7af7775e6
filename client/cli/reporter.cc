#include "client/cli/reporter.h"

#include "absl/strings/str_cat.h"
#include "client/cli/diagnostics.h"
#include "client/cli/json.h"
#include "client/cli/kernel_report.h"
#include "client/cli/tables.h"

namespace kiln::cli {
namespace {

constexpr std::chrono::milliseconds kProgressAfter{300};

}  // namespace

void Reporter::Report(size_t index, const Job& job) {
  Text text = Render(job);
  const std::lock_guard lock(mutex_);
  waiting_.emplace(index, std::move(text));
  if (job.status != kDone) ++failed_;
  for (; waiting_.contains(printed_); ++printed_) {
    const Text next = std::move(waiting_.extract(printed_).mapped());
    console_.Err(next.err);
    console_.Out(next.out);
  }
  const size_t total = invocation_.inputs.size();
  if (printed_ == total) {
    console_.Progress("");
  } else if (std::chrono::steady_clock::now() - start_ > kProgressAfter) {
    console_.Progress(absl::StrCat("[", printed_ + waiting_.size(), "/", total, "] compiling",
                                   failed_ == 0 ? "" : absl::StrCat(", ", failed_, " failed")));
  }
}

Reporter::Text Reporter::Render(const Job& job) {
  if (invocation_.json) return {.out = JobAsJson(job)};
  Text text;
  for (const v1::Diagnostic& diagnostic : job.compilation.diagnostics) {
    // An error about the server, or about a file that all inputs share, is printed only once.
    const bool shared = diagnostic.stage() == "connect" || diagnostic.stage() == "setup";
    const std::string formatted = FormatDiagnostic(diagnostic, shared ? "kiln" : job.name,
                                                   job.source.text(), console_.colour());
    if (!shared || IsFirstOccurrence(formatted)) text.err += formatted;
  }
  for (const v1::Output& object : job.compilation.objects)
    text.err += Printable(object.assembler_log());
  if (invocation_.timings) text.err += FormatTimings(job.name, job.compilation.result);
  if (invocation_.request.explain()) text.err += FormatCacheKeys(job.name, job.compilation.result);
  if (invocation_.report) {
    (invocation_.output == kStandardStream ? text.err : text.out) +=
        job.status == kDone ? FormatKernels(job.name, job.compilation.objects)
                            : FormatRejected(job.name, job.compilation.result);
  }
  return text;
}

bool Reporter::IsFirstOccurrence(const std::string& text) {
  const std::lock_guard lock(mutex_);
  return shared_diagnostics_.insert(text).second;
}

}  // namespace kiln::cli
