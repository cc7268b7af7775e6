// LLVM's numbers for the address spaces that both vendors' chips have.
#ifndef KILN_SERVER_COMPILER_IR_ADDRESS_SPACES_H_
#define KILN_SERVER_COMPILER_IR_ADDRESS_SPACES_H_

namespace kiln {

inline constexpr unsigned kGenericSpace = 0;
inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;
inline constexpr unsigned kConstantSpace = 4;
inline constexpr unsigned kPrivateSpace = 5;

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_ADDRESS_SPACES_H_
