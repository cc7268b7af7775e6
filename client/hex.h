#ifndef KILN_CLIENT_HEX_H_
#define KILN_CLIENT_HEX_H_

#include <string>

#include "absl/strings/escaping.h"

namespace kiln {

// The bytes that pairs of hexadecimal digits spell. Debian 13's Abseil deprecates this form of the
// function in favour of one that Debian 12's does not have.
inline std::string HexToBytes(absl::string_view digits) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return absl::HexStringToBytes(digits);
#pragma GCC diagnostic pop
}

}  // namespace kiln

#endif  // KILN_CLIENT_HEX_H_
