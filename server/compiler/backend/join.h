// Putting together the assembly of kernels that were compiled apart.
#ifndef KILN_SERVER_COMPILER_BACKEND_JOIN_H_
#define KILN_SERVER_COMPILER_BACKEND_JOIN_H_

#include <optional>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"

namespace kiln {

// The assembly of some of a module's kernels, compiled as if there were no others.
struct AssemblyPart {
  struct Kernel {
    std::string name;
    // Its place in the whole module, from 0.
    size_t number;
  };

  // In the module's order.
  std::vector<Kernel> kernels;
  std::string text;
};

// Whether the text of this module's parts can be told apart and renumbered. Its functions
// must all be kernels that call nothing.
bool CanJoin(const llvm::Module& module);

// The very text that compiling all the parts together would give, or nothing if what they
// should share differs.
std::optional<std::string> JoinPtx(const std::vector<AssemblyPart>& parts);
std::optional<std::string> JoinAmdgpu(const std::vector<AssemblyPart>& parts);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_JOIN_H_
