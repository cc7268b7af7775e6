#include "client/cli/weights/weight.h"

#include "absl/strings/str_format.h"
#include "common/weight_marker.h"

namespace kiln::cli {

std::string WeightTag(size_t number) {
  return absl::StrFormat("%s%0*X", std::string(kWeightMarker), kWeightNumberDigits, number);
}

std::string DensePlaceholder(size_t number) { return "dense_resource<w" + WeightTag(number) + ">"; }

}  // namespace kiln::cli
