#include "client/cli/diff.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/json.h"
#include "client/cli/tables.h"
#include "common/files.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

// Fields of `KernelReport`, and their columns' headings.
constexpr std::array<std::pair<const char*, const char*>, 6> kFigures = {
    {{"registers", "registers"},
     {"scalar_registers", "scalar"},
     {"spill_bytes", "spills"},
     {"stack_bytes", "stack"},
     {"shared_bytes", "shared"},
     {"code_bytes", "code"}}};

struct Kernel {
  std::string input;
  std::array<int64_t, kFigures.size()> figures;
  bool unbounded_stack;
};

// A kernel's name, module and target.
using Name = std::array<std::string, 3>;

struct Report {
  // Several inputs can each have a kernel of the same name.
  std::map<Name, std::vector<Kernel>> kernels;
  std::vector<std::string> failed_inputs;
};

// One side is empty for a kernel that was added or removed.
struct Change {
  Name name;
  std::optional<Kernel> before;
  std::optional<Kernel> after;

  const std::string& input() const { return after ? after->input : before.value().input; }
  const char* kind() const { return !before ? "added" : !after ? "removed" : "changed"; }
};

void AddUnits(const Json& units, const std::string& input, Report& report) {
  for (const Json& unit : units) {
    for (const Json& fields : unit.at("kernels")) {
      Kernel kernel{.input = input, .unbounded_stack = fields.at("unbounded_stack")};
      for (size_t i = 0; i < kFigures.size(); ++i) kernel.figures[i] = fields.at(kFigures[i].first);
      // In a bundle, each kernel names its own chip.
      const Json& place = fields.value("target", "").empty() ? unit : fields;
      report.kernels[{fields.at("name"), unit.at("module"), place.at("target")}].push_back(kernel);
    }
  }
}

absl::StatusOr<Report> ReadReport(const std::filesystem::path& path) {
  const absl::StatusOr<std::string> content = ReadFile(path);
  if (!content.ok()) return content.status();
  std::istringstream stream{std::string(StripBom(*content))};
  Report report;
  // The JSON library reports bad syntax, and a field that is missing, by an exception.
  try {
    do {
      Json job;
      stream >> job;
      const std::string input = job.at("input");
      AddUnits(job.at("objects"), input, report);
      AddUnits(job.value("rejected", Json::array()), input, report);
      if (!job.at("ok").get<bool>()) report.failed_inputs.push_back(input);
    } while (!(stream >> std::ws).eof());
  } catch (const Json::exception& error) {
    const std::string cause = error.what();
    return absl::InvalidArgumentError(
        "'" + path.string() +
        "' is not the output of `kiln compile --json`: " + cause.substr(cause.find(' ') + 1));
  }
  return report;
}

// Matches up the old and new kernels that share one name. Kernels from the same input are paired
// first. The rest are paired in order, because the same input can have different paths in two
// checkouts.
std::vector<Change> Pair(const Name& name, const std::vector<Kernel>& before,
                         std::vector<Kernel> after) {
  std::vector<Change> pairs;
  const auto take = [&](Change& pair, std::vector<Kernel>::iterator kernel) {
    if (kernel == after.end()) return;
    pair.after = *kernel;
    after.erase(kernel);
  };
  for (const Kernel& kernel : before) {
    pairs.push_back({name, kernel});
    take(pairs.back(), std::ranges::find(after, kernel.input, &Kernel::input));
  }
  for (Change& pair : pairs) {
    if (!pair.after) take(pair, after.begin());
  }
  for (const Kernel& kernel : after) pairs.push_back({name, std::nullopt, kernel});
  return pairs;
}

std::string Figure(const Kernel& kernel, size_t index) {
  const bool unbounded = kernel.unbounded_stack && kFigures[index].second == std::string("stack");
  return absl::StrCat(kernel.figures[index], unbounded ? "+" : "");
}

std::string FormatChanges(const std::vector<Change>& changes, size_t unchanged) {
  Rows rows = {{"change", "input", "kernel", "module", "target"}};
  const size_t text_columns = rows.front().size();
  for (const auto& [field, heading] : kFigures) rows.front().emplace_back(heading);
  std::map<std::string, size_t> counts;
  for (const Change& change : changes) {
    ++counts[change.kind()];
    const auto& [name, before, after] = change;
    rows.push_back({change.kind(), change.input(), name[0], name[1], name[2]});
    for (size_t i = 0; i < kFigures.size(); ++i) {
      const std::string old_text = before ? Figure(*before, i) : "";
      const std::string new_text = after ? Figure(*after, i) : "";
      const char* arrow = before && after ? " -> " : "";
      rows.back().push_back(old_text == new_text ? new_text
                                                 : absl::StrCat(old_text, arrow, new_text));
    }
  }
  return Printable(changes.empty() ? "" : Table(rows, text_columns)) +
         absl::StrFormat("%d changed, %d added, %d removed, %d unchanged\n", counts["changed"],
                         counts["added"], counts["removed"], unchanged);
}

Json FiguresAsJson(const std::optional<Kernel>& kernel) {
  if (!kernel) return nullptr;
  Json fields;
  for (size_t i = 0; i < kFigures.size(); ++i) fields[kFigures[i].first] = kernel->figures[i];
  fields["unbounded_stack"] = kernel->unbounded_stack;
  return fields;
}

std::string ChangesAsJson(const std::vector<Change>& changes) {
  std::string lines;
  for (const Change& change : changes) {
    lines += AsLine({{"change", change.kind()},
                     {"input", change.input()},
                     {"kernel", change.name[0]},
                     {"module", change.name[1]},
                     {"target", change.name[2]},
                     {"old", FiguresAsJson(change.before)},
                     {"new", FiguresAsJson(change.after)}});
  }
  return lines;
}

}  // namespace

ExitStatus RunDiff(const Invocation& invocation, const Session& session) {
  std::vector<Report> reports;
  for (const std::string& name : invocation.inputs) {
    absl::StatusOr<Report> report = ReadReport(session.directory / name);
    if (!report.ok()) {
      session.console.Fail(report.status());
      return kFailed;
    }
    for (const std::string& input : report->failed_inputs) {
      session.console.Err(Printable(absl::StrCat("kiln: warning: in '", name, "', ", input,
                                                 " failed, so kernels may be missing\n")));
    }
    reports.push_back(*std::move(report));
  }
  auto& before = reports[0].kernels;
  auto& after = reports[1].kernels;
  for (const auto& [name, kernels] : after) before.try_emplace(name);

  std::vector<Change> changes;
  size_t unchanged = 0;
  for (const auto& [name, kernels] : before) {
    for (Change& pair : Pair(name, kernels, after[name])) {
      if (FiguresAsJson(pair.before) == FiguresAsJson(pair.after)) {
        ++unchanged;
      } else {
        changes.push_back(std::move(pair));
      }
    }
  }
  session.console.Out(invocation.json ? ChangesAsJson(changes) : FormatChanges(changes, unchanged));
  return kDone;
}

}  // namespace kiln::cli
