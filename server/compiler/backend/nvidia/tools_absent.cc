// Stands for tools.cc in a build without the CUDA toolkit.
#include "server/compiler/backend/nvidia/tools.h"
#include "server/compiler/backend/target_checks.h"

namespace kiln {
namespace {

LogicalResult EmitAbsent(Session& session) {
  return mlir::emitError(session.location)
         << "this server can make PTX (--emit isa) but no cubins: it lacks nvPTXCompiler, "
            "nvJitLink and nvFatbin"
         << kHowToGetToolkits;
}

}  // namespace

std::string AssemblerVersion() { return ""; }
bool AssemblerKnowsChip(const std::string&) { return false; }
bool AssemblerKnowsPtx(unsigned) { return false; }
std::string LinkCubins(const std::string&, const std::vector<Object>&) { return ""; }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
FailureOr<Object> AssemblePtx(Session& session, const std::string&, std::vector<std::string>,
                              const llvm::Module*, Locator&) {
  return EmitAbsent(session);
}

FailureOr<std::string> MakeFatbin(Session& session, llvm::StringRef, const std::string&,
                                  const std::string&) {
  return EmitAbsent(session);
}

}  // namespace kiln
