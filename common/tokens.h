#ifndef KILN_COMMON_TOKENS_H_
#define KILN_COMMON_TOKENS_H_

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

// The tokens in a token file's text: the first word of each line, unless it starts with '#'.
std::vector<std::string> ParseTokens(std::string_view text);

}  // namespace kiln

#endif  // KILN_COMMON_TOKENS_H_
