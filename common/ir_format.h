// Detects the format of an input from its content, without using LLVM.
#ifndef KILN_COMMON_IR_FORMAT_H_
#define KILN_COMMON_IR_FORMAT_H_

#include <string_view>

namespace kiln {

inline constexpr std::string_view kMlirBytecodeMagic = "ML\xEFR";

// Whether this is LLVM bitcode, bare or in its wrapper.
bool IsLlvmBitcode(std::string_view content);

// Whether this is LLVM bitcode, or text that starts in a way that is valid in LLVM IR but not in
// MLIR.
bool IsLlvmIr(std::string_view content);

// Whether this is text that starts with a directive or a label, as PTX and AMDGPU assembly do and
// IR never does. Call this before `IsLlvmIr`, because assembly and LLVM IR can both start with a
// ';' comment.
bool IsAssembly(std::string_view content);

// If this is compiled code, which users sometimes pass by mistake, returns a description such as "a
// cubin". Otherwise returns an empty string.
std::string_view DescribeCompiledCode(std::string_view content);

// If the name or the first lines suggest a language of the C family, returns a description such as
// "CUDA source". Otherwise returns an empty string. This is only a guess, for explaining why a file
// could not be parsed.
std::string_view GuessSourceLanguage(std::string_view name, std::string_view content);

}  // namespace kiln

#endif  // KILN_COMMON_IR_FORMAT_H_
