#ifndef KILN_COMMON_PATTERN_H_
#define KILN_COMMON_PATTERN_H_

#include <re2/re2.h>

#include <memory>
#include <string>

namespace kiln {

// Compiles a policy's regular expression. The caller must check `ok()`. Each thread caches its
// recent patterns, because successive requests usually have the same policy.
std::shared_ptr<const RE2> CompilePattern(const std::string& source);

}  // namespace kiln

#endif  // KILN_COMMON_PATTERN_H_
