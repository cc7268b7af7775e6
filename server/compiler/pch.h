// The precompiled header for all of the compiler's sources. Each of these headers takes seconds to
// parse.
#ifndef KILN_SERVER_COMPILER_PCH_H_
#define KILN_SERVER_COMPILER_PCH_H_

#include <re2/re2.h>

#include "kiln/v1/kiln.pb.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Target/TargetMachine.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "server/compiler/task.pb.h"

#endif  // KILN_SERVER_COMPILER_PCH_H_
