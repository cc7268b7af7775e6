#ifndef KILN_SERVER_SERVICE_PRODUCT_H_
#define KILN_SERVER_SERVICE_PRODUCT_H_

#include <memory>
#include <vector>

#include "server/cache/key.h"
#include "server/cache/memory_store.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// The result of a task, whether it was just computed or came from the cache.
struct Product {
  const task::TaskResult& result() const { return entry->result(); }

  // The result, with its `timings`, `only_unit`, `pieces` and `assembled` fields removed.
  EntryPtr entry;
  Key key;
  v1::CacheTier tier = v1::CACHE_MISS;
  // The timings of all tasks that ran for this product, so a stage can appear many times.
  std::vector<v1::Timing> timings;
  // For a Split task with one unit: that unit's product, if it is already known.
  std::shared_ptr<const Product> only_unit;
  // For a unit: the result of its Judge task, if one ran.
  EntryPtr verdict;
  // If `JobContext::explain` is set: the cache lookups that were made for the unit's pieces or its
  // assembly.
  std::vector<v1::CacheKey> inner_keys;
};

// True if the result asks for its pieces to be compiled and joined.
bool IsDivided(const task::TaskResult& result);

// Wraps a task's final result. A result that claims success but has an error, or has pieces that
// are still to be compiled, is turned into a tainted failure.
Product MakeProduct(task::TaskResult result, Key key);

double TotalSeconds(const std::vector<v1::Timing>& timings);

bool IsDump(const v1::Output& output);

// Returns whether running the task again would produce the same result, so that it may be cached.
// That holds for a success, and for a failure caused only by the input, the job and the toolchain.
bool IsRepeatable(const task::TaskResult& result);

// Combines a unit with the result of its Judge task. Unless that task succeeded, the unit's object
// is removed from its outputs.
Product ApplyVerdict(Product unit, const Product& verdict);

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_PRODUCT_H_
