#include "common/ir_format.h"

#include <elf.h>
#include <re2/re2.h>

#include <cstring>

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

bool IsAssembly(std::string_view content) {
  static const RE2 opening(
      R"((?:\s|(?://|;|#[ \t])[^\r\n]*[\r\n]|/\*(?:[^*]|\*+[^*/])*\*+/)*(?:\.[A-Za-z]|[\w$]+:\s))",
      RE2::Latin1);
  content = StripBom(content);
  re2::StringPiece text(content.data(), content.size());
  return RE2::Consume(&text, opening);
}

std::string_view DescribeCompiledCode(std::string_view content) {
  if (content.starts_with("\x50\xED\x55\xBA")) return "a fatbin";
  if (content.starts_with("__CLANG_OFFLOAD_BUNDLE__") || content.starts_with("CCOB")) {
    return "an offload bundle";
  }
  if (content.starts_with("\x03\x02\x23\x07")) return "a SPIR-V binary";
  if (content.starts_with("!<arch>\n")) return "a static library";
  Elf64_Ehdr header;
  if (!content.starts_with(ELFMAG) || content.size() < sizeof header) return "";
  std::memcpy(&header, content.data(), sizeof header);
  if (header.e_machine == EM_CUDA) return "a cubin";
  return header.e_machine == EM_AMDGPU ? "an AMD code object" : "an ELF file for a CPU";
}

std::string_view GuessSourceLanguage(std::string_view name, std::string_view content) {
  if (name.ends_with(".cu") || name.ends_with(".cuh")) return "CUDA source";
  if (name.ends_with(".hip")) return "HIP source";
  if (name.ends_with(".cl")) return "OpenCL source";
  static const RE2 c_family(R"((?m)^\s*(#include\s*[<"]|(extern "C" )?__global__\s))", RE2::Latin1);
  content = StripBom(content).substr(0, 64 << 10);
  return RE2::PartialMatch({content.data(), content.size()}, c_family) ? "C, CUDA or HIP source"
                                                                       : "";
}

}  // namespace kiln
