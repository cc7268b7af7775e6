#ifndef KILN_COMMON_TEXT_H_
#define KILN_COMMON_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace kiln {

// `text` without a leading UTF-8 byte order mark.
std::string_view StripBom(std::string_view text);

// `text` as a proto string can hold it: each invalid sequence becomes U+FFFD, and
// what lies past `max_bytes` becomes "...".
std::string ToValidUtf8(std::string_view text, size_t max_bytes = std::string::npos);

}  // namespace kiln

#endif  // KILN_COMMON_TEXT_H_
