#ifndef KILN_SERVER_COMPILER_RUNTIME_NAMES_H_
#define KILN_SERVER_COMPILER_RUNTIME_NAMES_H_

#include <string>
#include <vector>

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

namespace kiln {

// "; did you mean 'NAME'?", with the candidate nearest to `name`; empty if there is none.
std::string DidYouMean(llvm::StringRef name, const std::vector<std::string>& candidates);

// Returns the printed form of an MLIR or LLVM operation, attribute, type or value.
template <typename T>
std::string Printed(const T& item) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << item;
  return text;
}

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_NAMES_H_
