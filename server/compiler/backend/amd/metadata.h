// The note in which a code object describes its kernels.
#ifndef KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_
#define KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_

#include <optional>
#include <string>
#include <vector>

#include "server/compiler/backend/backend.h"

namespace kiln {

// With a report for each kernel that both the metadata and the symbols name. `source`, if not
// null, says what each kernel calls. Gives nothing unless there is exactly one note of metadata.
std::optional<Object> ReadHsaco(std::string hsaco, const llvm::Module* source);

// The runtime reads only one note. This puts all the kernels into the first object's, and has
// the linker drop the others. False if an object has anything else among its notes.
bool MergeMetadata(std::vector<std::string>& relocatables);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_BACKEND_AMD_METADATA_H_
