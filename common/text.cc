#include "common/text.h"

#include <utf8cpp/utf8.h>

#include <iterator>

namespace kiln {

std::string_view StripBom(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text;
}

std::string ToValidUtf8(std::string_view text, size_t max_bytes) {
  // The library throws if the text ends in the middle of a sequence. Appending an ASCII byte turns
  // that into an ordinary invalid sequence.
  std::string kept(text.substr(0, max_bytes));
  kept += '.';
  std::string valid;
  utf8::replace_invalid(kept.begin(), kept.end(), std::back_inserter(valid));
  valid.pop_back();
  if (text.size() > max_bytes) valid += "...";
  return valid;
}

}  // namespace kiln
