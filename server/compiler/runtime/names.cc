#include "server/compiler/runtime/names.h"

#include <algorithm>

namespace kiln {

std::string DidYouMean(llvm::StringRef name, const std::vector<std::string>& candidates) {
  // Truncate the name, because edit distance takes time proportional to the product of the lengths.
  const llvm::StringRef start = name.take_front(100);
  const auto nearest = std::ranges::min_element(candidates, {}, [&](llvm::StringRef candidate) {
    return start.edit_distance_insensitive(candidate);
  });
  return nearest == candidates.end() ? "" : "; did you mean '" + *nearest + "'?";
}

}  // namespace kiln
