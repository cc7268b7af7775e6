// Reads and merges the ELF note in which a code object describes its kernels.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_

#include <optional>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

// Returns the object with a report for each kernel that appears in both the metadata and the symbol
// table. `source`, if not null, is used to find each kernel's callees. Returns nullopt unless there
// is exactly one metadata note.
std::optional<Object> ReadHsaco(std::string hsaco, const llvm::Module* source);

// The runtime reads only one metadata note, so this moves all kernels into the first object's note
// and marks the other notes for the linker to drop. Returns false if an object has any other kind
// of note.
bool MergeMetadata(std::vector<std::string>& relocatables);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_
