// LLVM IR that the AMDGPU back end, or its assembler, would fail on or get wrong.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_REPAIRS_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_REPAIRS_H_

#include <string>

#include "llvm/IR/Function.h"

namespace kiln {

// Puts each stack slot into the stack's address space, behind a cast to the one that it had.
void MoveAllocasToStack(llvm::Function& function);

// Under fast math, the back end divides by multiplying with a reciprocal, which makes NaN of
// 0 / tiny and of 1 / infinity. This asks for the quick division that does not.
void KeepDivisionsDefined(llvm::Function& function);

// LLVM does not know that gfx1250's tensor copies touch memory, because their addresses are inside
// a descriptor. This keeps it from moving loads and stores across a copy or the wait for it.
void KeepTensorCopiesInOrder(llvm::Function& function);

// The back end mishandles two operations on vectors of one element. It crashes on a copysign of
// <1 x double> whose result is used further, and can loop forever on arithmetic on integers of
// fewer than 16 bits whose result is zero-extended. This makes both scalar, as the back end would
// anyway.
void ScalarizeSingleElements(llvm::Function& function);

// Why the assembler would not take this symbol's name, or nothing.
std::string FindAmdNameFault(const llvm::GlobalValue& symbol);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_REPAIRS_H_
