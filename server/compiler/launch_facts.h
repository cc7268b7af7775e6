// What a kernel's report says about launching it. The object gives the places of the parameters and
// the limits on a block. The rest is known only before lowering or in the IR, and is collected here
// in reports that are called "declared", since they have no figures.
#ifndef KILN_SERVER_COMPILER_LAUNCH_FACTS_H_
#define KILN_SERVER_COMPILER_LAUNCH_FACTS_H_

#include <optional>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "server/compiler/backend/backend.h"

namespace kiln {

// By the name of the function: the parameters that lowering will make of its arguments, and the
// sizes of block and grid that its code will take for granted.
using SourceFacts = llvm::StringMap<v1::KernelReport>;

SourceFacts CollectSourceFacts(mlir::gpu::GPUModuleOp module, bool bare_pointers);

// A declared report for each of the kernels that `names` lists.
std::vector<v1::KernelReport> DeclareKernels(const std::vector<std::string>& names,
                                             const SourceFacts& source, const llvm::Module& module,
                                             const VendorTraits& vendor);

// Completes the object's reports, and puts them in the order of `declared`. Gives the name of the
// first declared kernel that the object lacks.
std::optional<std::string> CompleteReports(llvm::ArrayRef<v1::KernelReport> declared,
                                           Object& object);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LAUNCH_FACTS_H_
