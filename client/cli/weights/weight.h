// Finds the large constants of an MLIR module, and makes a copy of it with placeholders for them.
#ifndef KILN_CLIENT_CLI_WEIGHTS_WEIGHT_H_
#define KILN_CLIENT_CLI_WEIGHTS_WEIGHT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/content.h"

namespace kiln::cli {

// Enough for over 100 elements of any type, below which MLIR prints numbers in place of digits.
inline constexpr size_t kMinWeightBytes = 2048;
inline constexpr size_t kWeightNumberDigits = 8;

struct Weight {
  // How the placeholder appears in printed MLIR, and what belongs there.
  std::string placeholder;
  Content printed;
  // Its line in the source, if that is text.
  size_t line = SIZE_MAX;
};

struct Abridgement {
  // In the order of the source. If there are none, `source` means nothing.
  std::vector<Weight> weights;
  std::string source;
};

// The hexadecimal digits that tell one weight's placeholder from the rest: the marker of
// common/weight_marker.h, and the weight's number.
std::string WeightTag(size_t number);

// The placeholder of a `dense` attribute: a resource that has no data.
std::string DensePlaceholder(size_t number);

// Lines keep their numbers. Unless `may_change_case`, only upper-case digits are taken.
Abridgement AbridgeText(const Source& source, bool may_change_case);

// Finds nothing in bytecode that it does not understand.
Abridgement AbridgeBytecode(std::string_view bytecode);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_WEIGHTS_WEIGHT_H_
