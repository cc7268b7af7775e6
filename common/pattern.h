#ifndef KILN_COMMON_PATTERN_H_
#define KILN_COMMON_PATTERN_H_

#include <re2/re2.h>

#include <memory>
#include <string>

namespace kiln {

// A policy's pattern, compiled; check `ok()`. Each thread keeps its recent ones, since the
// same policy comes with request after request.
std::shared_ptr<const RE2> CompilePattern(const std::string& source);

}  // namespace kiln

#endif  // KILN_COMMON_PATTERN_H_
