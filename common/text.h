#ifndef KILN_COMMON_TEXT_H_
#define KILN_COMMON_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace kiln {

// `text` without a leading UTF-8 byte order mark.
std::string_view StripBom(std::string_view text);

// Returns `text` as valid UTF-8, as a proto string requires. Each invalid sequence becomes U+FFFD,
// and anything after `max_bytes` is replaced with "...".
std::string ToValidUtf8(std::string_view text, size_t max_bytes = std::string::npos);

}  // namespace kiln

#endif  // KILN_COMMON_TEXT_H_
