// LLVM seldom says which instruction it could not compile. This finds it by compiling
// each distinct instruction in a function of its own. It stops at the first that fails, so it
// never goes on after a crash.
#ifndef KILN_SERVER_COMPILER_LOCATE_PROBE_H_
#define KILN_SERVER_COMPILER_LOCATE_PROBE_H_

#include "llvm/IR/Module.h"
#include "server/compiler/locate/locator.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

struct ProbeTarget {
  MachineSpec machine;
  llvm::CallingConv::ID kernel_convention;
};

// For a module on which code generation has failed: the first instruction that fails
// even when it is compiled alone, or null.
const llvm::Instruction* FindUnsupported(Session& session, llvm::Module& module,
                                         const ProbeTarget& target);

// "'nvvm.elect.sync' on 'i1' (llvm.nvvm.elect.sync)", "fdiv of fp128"...
std::string DescribeInstruction(const llvm::Instruction& instruction, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_PROBE_H_
