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

  // Without `timings`, `only_unit` and `pieces`.
  EntryPtr entry;
  Key key;
  v1::CacheTier tier = v1::CACHE_MISS;
  // Of all the tasks that ran for it, so a stage can appear many times.
  std::vector<v1::Timing> timings;
  // Of a Split with one unit: that unit's product, if it is known already.
  std::shared_ptr<const Product> only_unit;
};

// True if the result asks for its pieces to be compiled and joined.
bool IsDivided(const task::TaskResult& result);

// Takes `result` as final. A worker's claim of success is overruled if the result has an
// error, or pieces that are still to be compiled.
Product MakeProduct(task::TaskResult result, Key key);

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_PRODUCT_H_
