// A client can leave the weights (large constants) of the host code out of its request, and send a
// placeholder for each (see client/cli/weights/). Every placeholder contains this marker, so that
// the server can refuse to compile one as device code.
#ifndef KILN_COMMON_WEIGHT_MARKER_H_
#define KILN_COMMON_WEIGHT_MARKER_H_

#include <string_view>

namespace kiln {

// The marker as hexadecimal digits in MLIR text, and as the raw bytes of a blob.
inline constexpr std::string_view kWeightMarker = "6B696C6E2068656C642077656967687473";
inline constexpr std::string_view kWeightMarkerBytes = "kiln held weights";

inline bool HasWeightMarker(std::string_view module) {
  return module.find(kWeightMarker) != std::string_view::npos ||
         module.find(kWeightMarkerBytes) != std::string_view::npos;
}

}  // namespace kiln

#endif  // KILN_COMMON_WEIGHT_MARKER_H_
