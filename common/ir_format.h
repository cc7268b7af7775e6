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

}  // namespace kiln

#endif  // KILN_COMMON_IR_FORMAT_H_
