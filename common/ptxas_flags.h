// The flags that a request may give NVIDIA's assembler.
#ifndef KILN_COMMON_PTXAS_FLAGS_H_
#define KILN_COMMON_PTXAS_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Whether this is an allowed flag that takes a value, either after `=` or as the next word.
bool AssemblerFlagTakesValue(const std::string& name);

// Splits `flags` at white space, and rejects any flag that is not on the allow list. In the result,
// a flag and its value are one string, "NAME=VALUE". The functions below expect flags in that form.
absl::StatusOr<std::vector<std::string>> CheckAssemblerFlags(const std::vector<std::string>& flags);

// Returns false only for a flag that affects nothing but the assembler's messages.
bool ChangesCode(const std::string& flag);

bool IsVerbose(const std::vector<std::string>& flags);

// Whether the object may leave symbols undefined, for a linker to resolve.
bool MakesRelocatable(const std::vector<std::string>& flags);

// Whether the flags already set the optimization level, so that adding another level would
// conflict.
bool ChoosesOptLevel(const std::vector<std::string>& flags);

}  // namespace kiln

#endif  // KILN_COMMON_PTXAS_FLAGS_H_
