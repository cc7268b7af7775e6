// A client can keep the host code's weights to itself, and send a placeholder for each (see
// client/cli/weights/). Every placeholder has this marker in it, so that the server can
// refuse to compile one as device code.
#ifndef KILN_COMMON_WEIGHT_MARKER_H_
#define KILN_COMMON_WEIGHT_MARKER_H_

#include <string_view>

namespace kiln {

// As it is written in MLIR text, and the bytes that those digits stand for in a blob.
inline constexpr std::string_view kWeightMarker = "6B696C6E2068656C642077656967687473";
inline constexpr std::string_view kWeightMarkerBytes = "kiln held weights";

inline bool HasWeightMarker(std::string_view module) {
  return module.find(kWeightMarker) != std::string_view::npos ||
         module.find(kWeightMarkerBytes) != std::string_view::npos;
}

}  // namespace kiln

#endif  // KILN_COMMON_WEIGHT_MARKER_H_
