// Run-time values are LLVM constants, so that LLVM's folder does the plain arithmetic and
// poison spreads as the language reference says. A pointer is an `inttoptr` of its address.
#ifndef KILN_TESTS_EXECUTOR_VALUES_H_
#define KILN_TESTS_EXECUTOR_VALUES_H_

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "llvm/ADT/APFloat.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DataLayout.h"

namespace kiln::executor {

using Value = llvm::Constant*;
using Values = llvm::SmallVector<Value, 4>;
using Arguments = llvm::ArrayRef<Value>;

// Ends the launch: the kernel did something that a GPU does not define.
[[noreturn]] inline void Fail(const llvm::Twine& reason) { throw std::runtime_error(reason.str()); }

// What undefined values and memory hold. It differs between the two rounds of a case.
uint8_t JunkByte();
void SetJunkByte(uint8_t byte);

// The bits of a scalar or vector. Poison reads as junk.
llvm::APInt ToBits(Value value, const llvm::DataLayout& layout);
Value FromBits(llvm::Type* type, const llvm::APInt& bits, const llvm::DataLayout& layout);
Value Junk(llvm::Type* type, const llvm::DataLayout& layout);

// An integer or an address that the kernel depends on, so that poison fails.
uint64_t ToInteger(Value value);
Value FromInteger(llvm::Type* type, uint64_t value);

const llvm::APFloat& ToFloat(Value value);
double ToDouble(Value value);
Value FromDouble(llvm::Type* type, double value,
                 llvm::RoundingMode mode = llvm::RoundingMode::NearestTiesToEven);

// The members of a vector, array or struct, and back.
Values Members(Value aggregate);
Value FromMembers(llvm::Type* type, Arguments members);

// Applies `scalar` to each element of the vectors among `arguments`, to give a `type`. It is
// not called with poison.
Value Elementwise(llvm::Type* type, Arguments arguments,
                  llvm::function_ref<Value(llvm::Type*, Arguments)> scalar);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_VALUES_H_
