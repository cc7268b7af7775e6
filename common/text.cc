#include "common/text.h"

#include <utf8cpp/utf8.h>

#include <iterator>

namespace kiln {

std::string_view StripBom(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text;
}

std::string ToValidUtf8(std::string_view text, size_t max_bytes) {
  // The library throws on a sequence that is cut short by the end of the text, so
  // the text is given a last byte that completes none.
  std::string kept(text.substr(0, max_bytes));
  kept += '.';
  std::string valid;
  utf8::replace_invalid(kept.begin(), kept.end(), std::back_inserter(valid));
  valid.pop_back();
  if (text.size() > max_bytes) valid += "...";
  return valid;
}

}  // namespace kiln
