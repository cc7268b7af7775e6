// The flags that a request may give NVIDIA's assembler.
#ifndef KILN_SERVER_COMPILER_BACKEND_NVIDIA_FLAGS_H_
#define KILN_SERVER_COMPILER_BACKEND_NVIDIA_FLAGS_H_

#include <string>
#include <vector>

#include "server/compiler/runtime/session.h"

namespace kiln {

// Splits `flags` at white space, and refuses any that is not on the allow list. Each that it
// gives holds its own value.
FailureOr<std::vector<std::string>> CheckAssemblerFlags(const std::vector<std::string>& flags,
                                                        mlir::Location location);

// False only for a checked flag that concerns no more than what the assembler prints.
bool ChangesCode(const std::string& flag);

bool MakesRelocatable(const std::vector<std::string>& flags);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_NVIDIA_FLAGS_H_
