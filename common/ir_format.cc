#include "common/ir_format.h"

#include <re2/re2.h>

#include "common/text.h"

namespace kiln {

bool IsLlvmBitcode(std::string_view content) {
  return content.starts_with("BC\xC0\xDE") || content.starts_with("\xDE\xC0\x17\x0B");
}

bool IsLlvmIr(std::string_view content) {
  if (IsLlvmBitcode(content)) return true;
  static const RE2 opening(
      R"(\s*(;|(source_filename|target|define|declare|attributes|module asm)\s|[@$])"
      R"(|%\S+\s*=\s*type\s|!\S+\s*=\s*(distinct\s+)?!(\{|DI)))",
      RE2::Latin1);
  content = StripBom(content);
  re2::StringPiece text(content.data(), content.size());
  return RE2::Consume(&text, opening);
}

}  // namespace kiln
