#include "server/compiler/backend/nvidia/tools.h"

#include <nvFatbin.h>
#include <nvJitLink.h>
#include <nvPTXCompiler.h>

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "server/compiler/backend/nvidia/flags.h"
#include "server/compiler/backend/nvidia/log.h"

namespace kiln {
namespace {

struct AssemblerRun {
  nvPTXCompileResult status;
  std::string cubin;
  std::string info;
  std::string errors;
};

AssemblerRun RunAssembler(const std::string& ptx, const std::vector<std::string>& flags) {
  nvPTXCompilerHandle handle = nullptr;
  AssemblerRun result = {nvPTXCompilerCreate(&handle, ptx.size(), ptx.c_str())};
  if (result.status != NVPTXCOMPILE_SUCCESS) return result;
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(flag.c_str());
  result.status = nvPTXCompilerCompile(handle, arguments.size(), arguments.data());

  // A log's size leaves out its terminator, for which a std::string has room.
  const auto fetch = [&](auto get_size, auto get) {
    size_t size = 0;
    std::string text;
    if (get_size(handle, &size) != NVPTXCOMPILE_SUCCESS || size == 0) return text;
    text.resize(size);
    get(handle, text.data());
    return text;
  };
  result.info = fetch(nvPTXCompilerGetInfoLogSize, nvPTXCompilerGetInfoLog);
  result.errors = fetch(nvPTXCompilerGetErrorLogSize, nvPTXCompilerGetErrorLog);
  if (result.status == NVPTXCOMPILE_SUCCESS) {
    result.cubin = fetch(nvPTXCompilerGetCompiledProgramSize, nvPTXCompilerGetCompiledProgram);
  }
  nvPTXCompilerDestroy(&handle);
  return result;
}

}  // namespace

std::string AssemblerVersion() {
  unsigned major = 0;
  unsigned minor = 0;
  nvPTXCompilerGetVersion(&major, &minor);
  return llvm::formatv("nvPTXCompiler, nvJitLink and nvFatbin {0}.{1}", major, minor);
}

bool AssemblerKnowsChip(const std::string& chip) {
  // Options are read first, so a bad last one ends the run before any real work.
  return RunAssembler(" ", {"-arch", chip, "--no-such-flag"}).errors.find("'" + chip + "'") ==
         std::string::npos;
}

bool AssemblerKnowsPtx(unsigned version) {
  const std::string ptx = llvm::formatv(".version {0}.{1}\n.target sm_90\n.address_size 64\n",
                                        version / 10, version % 10);
  return RunAssembler(ptx, {"-arch", "sm_90"}).status == NVPTXCOMPILE_SUCCESS;
}

FailureOr<Object> AssemblePtx(Session& session, const std::string& ptx,
                              std::vector<std::string> flags, const llvm::Module* source,
                              Locator& locator) {
  if (!llvm::is_contained(flags, "-v") && !llvm::is_contained(flags, "--verbose")) {
    flags.emplace_back("-v");
  }
  nvPTXCompileResult status = NVPTXCOMPILE_SUCCESS;
  task::Assembled assembled = session.AssembleOnce(ptx, flags, [&] {
    AssemblerRun run = RunAssembler(ptx, flags);
    status = run.status;
    task::Assembled made;
    made.set_object(std::move(run.cubin));
    made.set_log(run.errors + "\n" + run.info);
    return made;
  });
  ReportAssemblerLog(assembled.log(), ptx, session, locator);
  if (status == NVPTXCOMPILE_ERROR_OUT_OF_MEMORY) {
    return session.EmitLimit(session.location)
           << "the assembler reached the memory limit; raise kilnd's --max-job-memory";
  }
  if (session.has_errors()) return failure();
  if (assembled.object().empty()) {
    // It has found no fault in the input, so another run may succeed.
    session.result().set_tainted(true);
    return mlir::emitError(session.location)
           << "nvPTXCompiler failed with code " << status << ": " << assembled.log();
  }
  Object object = {std::move(*assembled.mutable_object())};
  ReadKernelReports(assembled.log(), {ptx, source, MakesRelocatable(flags)}, object);
  return object;
}

std::string LinkCubins(const std::string& chip, const std::vector<Object>& cubins) {
  const std::string arch = "-arch=" + chip;
  std::array options = {arch.c_str(), "-no-cache"};
  nvJitLinkHandle handle = nullptr;
  bool ok = nvJitLinkCreate(&handle, options.size(), options.data()) == NVJITLINK_SUCCESS;
  const llvm::scope_exit destroy([&] { nvJitLinkDestroy(&handle); });
  for (const Object& cubin : cubins) {
    ok = ok && nvJitLinkAddData(handle, NVJITLINK_INPUT_CUBIN, cubin.bytes.data(),
                                cubin.bytes.size(), "piece") == NVJITLINK_SUCCESS;
  }
  size_t size = 0;
  ok = ok && nvJitLinkComplete(handle) == NVJITLINK_SUCCESS &&
       nvJitLinkGetLinkedCubinSize(handle, &size) == NVJITLINK_SUCCESS;
  std::string linked(size, '\0');
  return ok && nvJitLinkGetLinkedCubin(handle, linked.data()) == NVJITLINK_SUCCESS ? linked : "";
}

FailureOr<std::string> MakeFatbin(Session& session, llvm::StringRef chip, const std::string& ptx,
                                  const std::string& cubin) {
  const std::string arch = chip.split('_').second.str();
  const char* options[] = {"-64"};
  nvFatbinHandle handle = nullptr;
  nvFatbinResult status = nvFatbinCreate(&handle, options, 1);
  const llvm::scope_exit destroy([&] { nvFatbinDestroy(&handle); });
  size_t size = 0;
  if (status == NVFATBIN_SUCCESS) {
    status = nvFatbinAddCubin(handle, cubin.data(), cubin.size(), arch.c_str(), nullptr);
  }
  if (status == NVFATBIN_SUCCESS) {
    status = nvFatbinAddPTX(handle, ptx.c_str(), ptx.size() + 1, arch.c_str(), nullptr, nullptr);
  }
  if (status == NVFATBIN_SUCCESS) status = nvFatbinSize(handle, &size);
  std::string fatbin(size, '\0');
  if (status == NVFATBIN_SUCCESS) status = nvFatbinGet(handle, fatbin.data());
  if (status == NVFATBIN_SUCCESS) return fatbin;
  return mlir::emitError(session.location) << "nvFatbin: " << nvFatbinGetErrorString(status);
}

}  // namespace kiln
