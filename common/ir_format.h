// Tells the forms of input apart by content, without LLVM.
#ifndef KILN_COMMON_IR_FORMAT_H_
#define KILN_COMMON_IR_FORMAT_H_

#include <string_view>

namespace kiln {

inline constexpr std::string_view kMlirBytecodeMagic = "ML\xEFR";

// Whether this is LLVM bitcode, bare or in its wrapper.
bool IsLlvmBitcode(std::string_view content);

// Whether this is LLVM bitcode, or text that opens as LLVM IR can and MLIR cannot.
bool IsLlvmIr(std::string_view content);

// Whether this is text that opens with a directive or a label, as PTX and AMDGPU assembly do and
// no IR does. Ask this before `IsLlvmIr`, since both can open with the same kind of comment.
bool IsAssembly(std::string_view content);

// "a cubin", for instance, if this is compiled code, which people mistake for an input.
// Otherwise empty.
std::string_view DescribeCompiledCode(std::string_view content);

// "CUDA source", for instance, if the name or the first lines suggest a language of the C family.
// Otherwise empty. It is a guess, for explaining why a file could not be parsed.
std::string_view GuessSourceLanguage(std::string_view name, std::string_view content);

}  // namespace kiln

#endif  // KILN_COMMON_IR_FORMAT_H_
