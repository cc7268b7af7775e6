#include "server/compiler/unit.h"

#include <map>
#include <set>

#include "server/compiler/attempt.h"

namespace kiln {
namespace {

void CopyLocation(const v1::Diagnostic& from, v1::Diagnostic& to) {
  if (from.line() == 0) return;
  to.set_file(from.file());
  to.set_line(from.line());
  to.set_column(from.column());
}

// Gives each diagnostic the location of the diagnostic with the same message in `located`, the
// result of the second attempt.
void CopyBetterLocations(const task::TaskResult& located, task::TaskResult& result) {
  std::multimap<std::string, const v1::Diagnostic*> by_message;
  for (const v1::Diagnostic& diagnostic : located.diagnostics()) {
    by_message.emplace(diagnostic.message(), &diagnostic);
  }
  for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
    const auto match = by_message.lower_bound(diagnostic.message());
    if (match == by_message.end() || match->first != diagnostic.message()) continue;
    CopyLocation(*match->second, diagnostic);
    by_message.erase(match);
  }
}

// One source operation can cause several errors in the code generator or the assembler. Only the
// first is kept.
void KeepOneErrorPerLocation(task::TaskResult& result) {
  std::set<std::tuple<std::string, uint32_t, uint32_t>> places;
  const auto repeats = [&](const v1::Diagnostic& diagnostic) {
    return diagnostic.severity() == v1::ERROR && diagnostic.line() != 0 &&
           diagnostic.column() != 0 &&
           (diagnostic.stage() == StepName(Step::kCodegen) ||
            diagnostic.stage() == StepName(Step::kAssemble)) &&
           !places.emplace(diagnostic.file(), diagnostic.line(), diagnostic.column()).second;
  };
  auto& all = *result.mutable_diagnostics();
  all.erase(std::remove_if(all.begin(), all.end(), repeats), all.end());
}

// Adds the name and location of the failing instruction to the first error, and drops the later
// diagnostics, which are only its consequences.
void BlameInstruction(const v1::Diagnostic& culprit, task::TaskResult& result) {
  auto& all = *result.mutable_diagnostics();
  const auto error = std::ranges::find(all, v1::ERROR, &v1::Diagnostic::severity);
  if (error == all.end()) return;
  CopyLocation(culprit, *error);
  error->set_message(culprit.message() + ": " + error->message());
  all.erase(std::next(error), all.end());
}

}  // namespace

task::TaskResult RunUnit(const Environment& environment, const task::Unit& unit,
                         mlir::ModuleOp code) {
  return Attempt(environment, unit).Compile(code, /*may_divide=*/true);
}

task::TaskResult RunJoin(const Environment& environment, const task::Join& join) {
  // If any piece failed or has a diagnostic, compile the unit whole instead, which reports the
  // problem at the right location.
  const bool are_all_clean = std::ranges::all_of(join.pieces(), [](const task::TaskResult& piece) {
    return piece.outcome() == v1::OUTCOME_SUCCESS && piece.diagnostics().empty() &&
           piece.outputs_size() == 1;
  });
  if (are_all_clean) {
    if (std::optional<task::TaskResult> joined = Attempt(environment, join.unit()).Join(join))
      return std::move(*joined);
  }
  return Attempt(environment, join.unit()).Compile(nullptr, /*may_divide=*/false);
}

task::TaskResult RunJudge(const Environment& environment, const task::Judge& judge) {
  return Attempt(environment, judge.unit()).Judge(judge);
}

task::TaskResult RunLocate(const Environment& environment, const task::Locate& locate) {
  task::TaskResult result;
  const bool has_error =
      std::ranges::count(locate.diagnostics(), v1::ERROR, &v1::Diagnostic::severity) > 0;
  result.set_outcome(has_error ? v1::OUTCOME_FAILED : v1::OUTCOME_SUCCESS);
  *result.mutable_diagnostics() = locate.diagnostics();
  Attempt attempt(environment, locate.unit());
  if (locate.how() == task::PROBE) {
    if (const std::optional<v1::Diagnostic> culprit = attempt.Probe())
      BlameInstruction(*culprit, result);
  } else {
    const task::TaskResult located = attempt.Locate();
    if (located.outcome() == v1::OUTCOME_LIMIT) return located;
    CopyBetterLocations(located, result);
    KeepOneErrorPerLocation(result);
  }
  result.set_tainted(attempt.is_tainted());
  return result;
}

}  // namespace kiln
