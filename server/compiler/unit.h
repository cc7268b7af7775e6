#ifndef KILN_SERVER_COMPILER_UNIT_H_
#define KILN_SERVER_COMPILER_UNIT_H_

#include "mlir/IR/BuiltinOps.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

// Runs a Unit task. `code`, if not null, is the unit's bytecode, already parsed.
task::TaskResult RunUnit(const Environment& environment, const task::Unit& unit,
                         mlir::ModuleOp code = nullptr);

task::TaskResult RunJoin(const Environment& environment, const task::Join& join);

task::TaskResult RunJudge(const Environment& environment, const task::Judge& judge);

task::TaskResult RunLocate(const Environment& environment, const task::Locate& locate);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_UNIT_H_
