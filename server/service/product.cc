#include "server/service/product.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

bool HasError(const task::TaskResult& result) {
  return std::ranges::count(result.diagnostics(), v1::ERROR, &v1::Diagnostic::severity) > 0;
}

// `Clear` would keep the elements' memory, which the cache would then hold uncounted.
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
  }
  std::vector<v1::Timing> timings(result.timings().begin(), result.timings().end());
  delete result.release_only_unit();
  Free(result.mutable_timings());
  Free(result.mutable_pieces());
  auto entry = std::make_shared<cache::Entry>();
  *entry->mutable_result() = std::move(result);
  return {.entry = std::move(entry), .key = std::move(key), .timings = std::move(timings)};
}

}  // namespace kiln
