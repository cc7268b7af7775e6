// The formats of the elements that matrix instructions and conversions pack into registers. LLVM IR
// has no type for the floats of 8 bits and fewer.
#ifndef KILN_TESTS_EXECUTOR_NUMBER_FORMATS_H_
#define KILN_TESTS_EXECUTOR_NUMBER_FORMATS_H_

#include "tests/executor/call.h"

namespace kiln::executor {

struct NumberFormat {
  // Takes the name that either vendor's instructions use, such as "s8", "e4m3" or "bf8". The
  // call's chip matters because gfx942 has 8-bit floats of its own.
  NumberFormat(const Call& call, llvm::StringRef name);

  double Read(const llvm::APInt& code) const;
  llvm::APInt Write(double number,
                    llvm::RoundingMode mode = llvm::RoundingMode::NearestTiesToEven) const;

  unsigned bits = 0;
  // Null for a signed integer.
  const llvm::fltSemantics* semantics = nullptr;
};

// The power of two that a scale of 8 bits stands for.
double ReadScale(uint64_t code);

// The elements of `bits` each that lie in these registers, the lowest first.
std::vector<llvm::APInt> Unpack(const Call& call, Arguments registers, unsigned bits);

// The call's result, made of the elements of `bits` each that `element` gives by their index.
Value Pack(const Call& call, unsigned bits, llvm::function_ref<llvm::APInt(unsigned)> element);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_NUMBER_FORMATS_H_
