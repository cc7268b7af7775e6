#include "server/compiler/unit.h"

#include <map>
#include <set>

#include "server/compiler/attempt.h"

namespace kiln {
namespace {

void CopyPlace(const v1::Diagnostic& from, v1::Diagnostic& to) {
  if (from.line() == 0) return;
  to.set_file(from.file());
  to.set_line(from.line());
  to.set_column(from.column());
}

// Moves each diagnostic to where the second attempt put its twin.
void AdoptPlaces(const task::TaskResult& located, task::TaskResult& result) {
  std::multimap<std::string, const v1::Diagnostic*> twins;
  for (const v1::Diagnostic& diagnostic : located.diagnostics()) {
    twins.emplace(diagnostic.message(), &diagnostic);
  }
  for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
    const auto twin = twins.lower_bound(diagnostic.message());
    if (twin == twins.end() || twin->first != diagnostic.message()) continue;
    CopyPlace(*twin->second, diagnostic);
    twins.erase(twin);
  }
}

// One operation can give the code generator or the assembler several things to complain of.
void KeepOneErrorForEachPlace(task::TaskResult& result) {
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

// Puts the name and place of the instruction at fault into the first error, and drops those
// that followed from it.
void AdoptCulprit(const v1::Diagnostic& culprit, task::TaskResult& result) {
  auto& all = *result.mutable_diagnostics();
  const auto error = std::ranges::find(all, v1::ERROR, &v1::Diagnostic::severity);
  if (error == all.end()) return;
  CopyPlace(culprit, *error);
  error->set_message(culprit.message() + ": " + error->message());
  all.erase(std::next(error), all.end());
}

}  // namespace

task::TaskResult RunUnit(const Environment& environment, const task::Unit& unit,
                         mlir::ModuleOp code) {
  return Attempt(environment, unit).Compile(code, /*may_divide=*/true);
}

task::TaskResult RunJoin(const Environment& environment, const task::Join& join) {
  // Whatever went wrong in a piece, the whole unit says it at the right place.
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
      AdoptCulprit(*culprit, result);
  } else {
    const task::TaskResult located = attempt.Locate();
    if (located.outcome() == v1::OUTCOME_LIMIT) return located;
    AdoptPlaces(located, result);
    KeepOneErrorForEachPlace(result);
  }
  result.set_tainted(attempt.is_tainted());
  return result;
}

}  // namespace kiln
