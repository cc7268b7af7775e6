// A unit's source locations are kept apart from its code, so that its cached
// result holds no line numbers that could go stale.
#ifndef KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_
#define KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_

#include <string_view>

#include "server/compiler/task.pb.h"

namespace kiln {

// A placeholder file name. Line N of this file stands for the Nth entry of the unit's location
// table, counting from 1.
inline constexpr std::string_view kIndexedFile = "kiln-location";

// A placeholder for the name of an input in LLVM IR or assembly. Its line numbers are real, and
// need no table.
inline constexpr std::string_view kInputFile = "kiln-input";

// Replaces the placeholder locations in a unit's diagnostics with real ones. Cache the result
// before this call, and pass the table of the current request.
void ResolveLocations(const task::Locations& table, task::TaskResult& result);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_
