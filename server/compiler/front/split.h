#ifndef KILN_SERVER_COMPILER_FRONT_SPLIT_H_
#define KILN_SERVER_COMPILER_FRONT_SPLIT_H_

#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

struct SplitResult {
  task::TaskResult result;
  // The code of the plan's last unit, if that is MLIR, so that compiling the unit need not parse it
  // again.
  mlir::ModuleOp last_code;
};

// Runs a Split task: reads and checks the input, and plans its units.
SplitResult RunSplit(const Environment& environment, const task::Split& split);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_FRONT_SPLIT_H_
