// The parts of a kernel's report that say how to launch it. The parameters' offsets and the limits
// on block size are read from the object. The rest is known only from the MLIR before lowering or
// from the LLVM IR. It is collected here in "declared" reports, which have none of the figures that
// are measured from the object.
#ifndef KILN_SERVER_COMPILER_LAUNCH_FACTS_H_
#define KILN_SERVER_COMPILER_LAUNCH_FACTS_H_

#include <optional>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// Maps each function's name to the parameters that its arguments will be lowered to, and to the
// block and grid sizes that its code will assume.
using SourceFacts = llvm::StringMap<v1::KernelReport>;

SourceFacts CollectSourceFacts(mlir::gpu::GPUModuleOp module, bool bare_pointers);

// A declared report for each of the kernels that `names` lists.
std::vector<v1::KernelReport> DeclareKernels(const std::vector<std::string>& names,
                                             const SourceFacts& source, const llvm::Module& module,
                                             const VendorTraits& vendor);

// Merges `declared` into the object's reports, and sorts those in the order of `declared`. If the
// object lacks a declared kernel, returns that kernel's name instead.
std::optional<std::string> CompleteReports(llvm::ArrayRef<v1::KernelReport> declared,
                                           Object& object);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LAUNCH_FACTS_H_
