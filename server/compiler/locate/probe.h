// LLVM seldom says which instruction it could not compile. This finds the instruction by compiling
// each distinct one in a function of its own, called a probe. It stops at the first failure, so it
// never keeps running after a crash.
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

// Given a module on which code generation has failed, returns the first instruction that also fails
// when it is compiled alone, or null.
const llvm::Instruction* FindUnsupported(Session& session, llvm::Module& module,
                                         const ProbeTarget& target);

// Describes an instruction for an error message, for example as "'nvvm.elect.sync' on 'i1'
// (llvm.nvvm.elect.sync)" or "fdiv of fp128".
std::string DescribeInstruction(const llvm::Instruction& instruction, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_PROBE_H_
