#ifndef KILN_SERVER_SERVICE_PRODUCT_H_
#define KILN_SERVER_SERVICE_PRODUCT_H_

#include <memory>
#include <vector>

#include "server/cache/key.h"
#include "server/cache/memory_store.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// What a task gave, or the cache in its place.
struct Product {
  const task::TaskResult& result() const { return entry->result(); }

  // Without `timings`, `only_unit`, `pieces` and `assembled`.
  EntryPtr entry;
  Key key;
  v1::CacheTier tier = v1::CACHE_MISS;
  // Of all the tasks that ran for it, so a stage can appear many times.
  std::vector<v1::Timing> timings;
  // Of a Split with one unit: that unit's product, if it is known already.
  std::shared_ptr<const Product> only_unit;
  // Of a unit: the result of its Judge task, if it had one.
  EntryPtr verdict;
  // With `JobContext::explain`: the lookups that were made for its pieces or its assembly.
  std::vector<v1::CacheKey> inner_keys;
};

// True if the result asks for its pieces to be compiled and joined.
bool IsDivided(const task::TaskResult& result);

// Takes `result` as final. A worker's claim of success is overruled if the result has an
// error, or pieces that are still to be compiled.
Product MakeProduct(task::TaskResult result, Key key);

double TotalSeconds(const std::vector<v1::Timing>& timings);

bool IsDump(const v1::Output& output);

// Whether running the task again would give the same: a success, or a failure that only the
// input, the job and the toolchain decide.
bool IsRepeatable(const task::TaskResult& result);

// `unit` under `verdict`. Unless that is a success, the unit loses its object.
Product ApplyVerdict(Product unit, const Product& verdict);

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_PRODUCT_H_
