#include "client/cli/tables.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/console.h"

namespace kiln::cli {
namespace {

using absl::StrCat;

constexpr size_t kLineWidth = 80;
// Limits a column's width, so that one long mangled name does not push every row off the screen.
constexpr size_t kMaxPadding = 60;

std::string Size(uint64_t bytes) {
  double value = static_cast<double>(bytes);
  for (const char* unit : {"B", "KiB", "MiB"}) {
    if (value < 1024) return absl::StrFormat("%.4g %s", value, unit);
    value /= 1024;
  }
  return absl::StrFormat("%.4g GiB", value);
}

std::string Caches(const v1::Info& info) {
  if (info.caches().empty()) return "cache\n  off\n";
  Rows rows = {{"tier", "hits", "misses", "errors", "entries", "size", "limit"}};
  for (const v1::CacheStatus& cache : info.caches()) {
    const bool sized = cache.tier() != v1::CACHE_SHARED;
    rows.push_back({ShortName(v1::CacheTier_Name(cache.tier())), StrCat(cache.hits()),
                    StrCat(cache.misses()), StrCat(cache.errors()),
                    sized ? StrCat(cache.entries()) : "-", sized ? Size(cache.bytes()) : "-",
                    sized ? Size(cache.max_bytes()) : "-"});
  }
  return absl::StrFormat("cache\n%s  hits have saved %.1f s of compiling\n", Table(rows, 1),
                         info.cache_saved_seconds());
}

}  // namespace

std::string Table(const Rows& rows, size_t text_columns) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kMaxPadding));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const int width = static_cast<int>(widths[i]);
      absl::StrAppendFormat(&text, "  %*s", i < text_columns ? -width : width, row[i]);
    }
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  return text;
}

std::string ShortName(const std::string& enumerator) {
  return absl::AsciiStrToLower(enumerator.substr(enumerator.rfind('_') + 1));
}

std::string FormatTimings(const std::string& input, const v1::Result& result) {
  if (result.timings().empty()) return Printable(input + ": no stage ran\n");
  Rows rows;
  double total = 0;
  for (const v1::Timing& timing : result.timings()) {
    rows.push_back({timing.stage(), absl::StrFormat("%.2f ms", timing.seconds() * 1e3)});
    total += timing.seconds();
  }
  rows.push_back({"total", absl::StrFormat("%.2f ms", total * 1e3)});
  return Printable(input + ":\n" + Table(rows, 1));
}

std::string FormatCacheKeys(const std::string& input, const v1::Result& result) {
  if (result.cache_keys().empty()) return Printable(input + ": no cache was asked\n");
  std::string text = input + ":\n";
  for (const v1::CacheKey& key : result.cache_keys()) {
    const std::string unit =
        key.target().empty() ? "" : StrCat(" of ", key.module(), " for ", key.target());
    absl::StrAppend(&text, "  ", key.level(), unit, ": ",
                    ShortName(v1::CacheTier_Name(key.cache())), "\n    key = ", key.key(), "\n");
    for (const std::string& part : key.parts()) absl::StrAppend(&text, "    ", part, "\n");
  }
  return Printable(text);
}

std::string FormatStatus(const std::string& address, const v1::Info& info) {
  const v1::PoolStatus& pool = info.pool();
  const v1::Limits& limits = info.limits();
  const Rows server = {
      {"address", address},
      {"version", StrCat("Kiln ", info.version(), ", LLVM ", info.toolchain().llvm_version())},
      {"toolchain", info.toolchain().fingerprint()},
      {"pid", StrCat(info.pid())},
      {"uptime", absl::StrFormat("%.0f s", info.uptime_seconds())},
      {"policy", StrCat(info.operator_hooks(), " operator hooks")}};
  const Rows workers = {{"workers", StrCat(pool.workers(), " (", pool.busy(), " busy)")},
                        {"queued", StrCat(pool.queued())},
                        {"at hooks", StrCat(pool.waiting_for_hooks())},
                        {"restarts", StrCat(pool.worker_restarts())},
                        {"isolation", pool.isolation()},
                        {"sandbox", pool.sandbox()}};
  const Rows bounds = {{"request", Size(limits.max_request_bytes())},
                       {"output", Size(limits.max_output_bytes())},
                       {"nesting", StrCat(limits.max_nesting_depth())},
                       {"job time", StrCat(limits.max_job_seconds(), " s")},
                       {"hook time", StrCat(limits.max_hook_seconds(), " s")},
                       {"hook tasks", StrCat(limits.max_hook_tasks())},
                       {"memory", Size(limits.max_job_memory_bytes())},
                       {"queue", StrCat(limits.max_queued_requests(), " requests, ",
                                        Size(limits.max_queued_bytes()))}};
  return Printable(StrCat("server\n", Table(server, 2), "pool\n", Table(workers, 2), "limits\n",
                          Table(bounds, 2), Caches(info)));
}

std::string FormatTargets(const v1::Toolchain& toolchain) {
  std::string text;
  for (const v1::Vendor& vendor : toolchain.vendors()) {
    absl::StrAppend(&text, vendor.name(), vendor.tools().empty() ? "" : ": ", vendor.tools());
    size_t width = kLineWidth;
    for (const std::string& chip : vendor.chips()) {
      if (width + 1 + chip.size() > kLineWidth) {
        text += "\n ";
        width = 1;
      }
      text += " " + chip;
      width += 1 + chip.size();
    }
    absl::StrAppend(&text, vendor.missing().empty() ? "" : "\n  missing: ", vendor.missing(), "\n");
  }
  return Printable(text);
}

}  // namespace kiln::cli
