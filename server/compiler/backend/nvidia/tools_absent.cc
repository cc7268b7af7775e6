// Replaces tools.cc in a build without the CUDA toolkit.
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
std::string AssemblerRelease() { return ""; }
bool AssemblerKnowsChip(const std::string&) { return false; }
bool AssemblerKnowsPtx(unsigned) { return false; }
std::string LinkCubins(const std::string&, const std::vector<Object>&) { return ""; }

FailureOr<Object> AssemblePtx(Session& session, const PtxSource&, const std::vector<std::string>&,
                              Locator&) {
  return EmitAbsent(session);
}

FailureOr<std::string> MakeFatbin(Session& session, const std::vector<FatbinEntry>&) {
  return EmitAbsent(session);
}

}  // namespace kiln
