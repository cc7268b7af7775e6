#ifndef KILN_SERVER_COMPILER_FRONT_SPLIT_H_
#define KILN_SERVER_COMPILER_FRONT_SPLIT_H_

#include "server/compiler/support/session.h"

namespace kiln {

// Runs a Split task: reads and checks the input, and plans its units.
task::TaskResult RunSplit(const Environment& environment, const task::Split& split);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_SPLIT_H_
