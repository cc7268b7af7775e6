#include "server/service/product.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

bool HasError(const task::TaskResult& result) {
  return std::ranges::count(result.diagnostics(), v1::ERROR, &v1::Diagnostic::severity) > 0;
}

// Frees the field's elements. `Clear` would keep their memory for reuse, and the cache would then
// hold that memory without counting it.
template <typename Message>
void Free(google::protobuf::RepeatedPtrField<Message>* field) {
  google::protobuf::RepeatedPtrField<Message>().Swap(field);
}

}  // namespace

bool IsDivided(const task::TaskResult& result) {
  return result.outcome() == v1::OUTCOME_SUCCESS && !result.pieces().empty() && !HasError(result);
}

Product MakeProduct(task::TaskResult result, Key key) {
  if (result.outcome() == v1::OUTCOME_SUCCESS ? HasError(result) || !result.pieces().empty()
                                              : result.outcome() == v1::OUTCOME_UNSPECIFIED) {
    result.set_outcome(v1::OUTCOME_FAILED);
    result.set_tainted(true);
  }
  std::vector<v1::Timing> timings(result.timings().begin(), result.timings().end());
  delete result.release_only_unit();
  delete result.release_assembled();
  Free(result.mutable_timings());
  Free(result.mutable_pieces());
  auto entry = std::make_shared<cache::Entry>();
  *entry->mutable_result() = std::move(result);
  entry->set_seconds(TotalSeconds(timings));
  return {.entry = std::move(entry), .key = std::move(key), .timings = std::move(timings)};
}

double TotalSeconds(const std::vector<v1::Timing>& timings) {
  double total = 0;
  for (const v1::Timing& timing : timings) total += timing.seconds();
  return total;
}

bool IsDump(const v1::Output& output) { return output.dump_stage() != v1::STAGE_UNSPECIFIED; }

bool IsRepeatable(const task::TaskResult& result) {
  return (result.outcome() == v1::OUTCOME_SUCCESS || result.outcome() == v1::OUTCOME_FAILED) &&
         !result.tainted() && result.missing_files().empty();
}

Product ApplyVerdict(Product unit, const Product& verdict) {
  unit.verdict = verdict.entry;
  unit.timings.insert(unit.timings.end(), verdict.timings.begin(), verdict.timings.end());
  const task::TaskResult& judged = verdict.result();
  if (judged.outcome() == v1::OUTCOME_SUCCESS) return unit;
  auto entry = std::make_shared<cache::Entry>(*unit.entry);
  task::TaskResult& result = *entry->mutable_result();
  // If the Judge task did not finish, nothing has been approved, so the dumps are withheld too.
  const bool is_rejected = IsRepeatable(judged);
  const bool keeps_dumps = is_rejected && !judged.withholds_dumps();
  auto& outputs = *result.mutable_outputs();
  outputs.erase(
      std::remove_if(outputs.begin(), outputs.end(),
                     [&](const v1::Output& each) { return !keeps_dumps || !IsDump(each); }),
      outputs.end());
  if (is_rejected) result.mutable_rejected_kernels()->Swap(result.mutable_unjudged_kernels());
  unit.entry = std::move(entry);
  // The entry that is cached under this key still has the removed outputs, so the request must not
  // refer to it.
  unit.key.clear();
  return unit;
}

}  // namespace kiln
