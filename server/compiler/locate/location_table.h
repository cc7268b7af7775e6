// A unit's source locations are kept apart from its code, so that its cached
// result holds no line numbers that could go stale.
#ifndef KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_
#define KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_

#include <string_view>

#include "server/compiler/task.pb.h"

namespace kiln {

// In this file, line N stands for the Nth entry of the unit's table, from 1.
inline constexpr std::string_view kIndexedFile = "kiln-location";

// Stands for the name of an input in LLVM IR or assembly, whose lines are its own.
inline constexpr std::string_view kInputFile = "kiln-input";

// Gives the diagnostics of a unit's result their real locations. Cache the result
// before this call, and make the call with the table of the current request.
void ResolveLocations(const task::Locations& table, task::TaskResult& result);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATION_TABLE_H_
