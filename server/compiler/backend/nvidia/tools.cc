#include "server/compiler/backend/nvidia/tools.h"

#include <nvFatbin.h>
#include <nvJitLink.h>
#include <nvPTXCompiler.h>

#include "common/ptxas_flags.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"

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

  // The reported size of a log excludes its NUL terminator, but a std::string always has room for
  // one.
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

std::string AssemblerRelease() {
  // The library's API does not report the patch level, but every cubin records it.
  const std::string cubin = RunAssembler(".version 7.8\n.target sm_90\n", {"-arch", "sm_90"}).cubin;
  const size_t start = cubin.find("Cuda compilation tools");
  if (start != std::string::npos) return cubin.substr(start, cubin.find('\0', start) - start);
  // An older release's cubins may have no such note.
  const std::string version = llvm::StringRef(AssemblerVersion()).rsplit(' ').second.str();
  return "Cuda compilation tools, release " + version + ", V" + version + ".0";
}

bool AssemblerKnowsChip(const std::string& chip) {
  // The assembler checks its options in order, so the invalid last one ends the run after the chip
  // has been checked and before any real work.
  return RunAssembler(" ", {"-arch", chip, "--no-such-flag"}).errors.find("'" + chip + "'") ==
         std::string::npos;
}

bool AssemblerKnowsPtx(unsigned version) {
  const std::string ptx = llvm::formatv(".version {0}.{1}\n.target sm_90\n.address_size 64\n",
                                        version / 10, version % 10);
  return RunAssembler(ptx, {"-arch", "sm_90"}).status == NVPTXCOMPILE_SUCCESS;
}

FailureOr<Object> AssemblePtx(Session& session, const PtxSource& source,
                              const std::vector<std::string>& flags, Locator& locator) {
  const std::string& ptx = source.ptx;
  // The kernel reports are built from the output of -v.
  std::vector<std::string> verbose = flags;
  if (!IsVerbose(flags)) verbose.emplace_back("-v");
  nvPTXCompileResult status = NVPTXCOMPILE_SUCCESS;
  task::Assembled assembled = session.AssembleOnce(ptx, verbose, [&] {
    AssemblerRun run = RunAssembler(ptx, verbose);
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
    // The assembler failed without reporting an error in the input. Another run may succeed, so
    // this result must not be cached.
    session.result().set_tainted(true);
    return mlir::emitError(session.location)
           << "nvPTXCompiler failed with code " << status << ": " << assembled.log();
  }
  Object object = {std::move(*assembled.mutable_object())};
  ReadKernelReports(assembled.log(), source, object);
  if (IsVerbose(flags)) object.assembler_log = FiguresInLog(assembled.log());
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

FailureOr<std::string> MakeFatbin(Session& session, const std::vector<FatbinEntry>& entries) {
  const char* options[] = {"-64"};
  nvFatbinHandle handle = nullptr;
  nvFatbinResult status = nvFatbinCreate(&handle, options, 1);
  const llvm::scope_exit destroy([&] { nvFatbinDestroy(&handle); });
  for (const auto& [chip, code, is_ptx] : entries) {
    if (status != NVFATBIN_SUCCESS) break;
    const std::string arch = chip.substr(chip.find('_') + 1);
    status = is_ptx ? nvFatbinAddPTX(handle, code->c_str(), code->size() + 1, arch.c_str(), nullptr,
                                     nullptr)
                    : nvFatbinAddCubin(handle, code->data(), code->size(), arch.c_str(), nullptr);
  }
  size_t size = 0;
  if (status == NVFATBIN_SUCCESS) status = nvFatbinSize(handle, &size);
  std::string fatbin(size, '\0');
  if (status == NVFATBIN_SUCCESS) status = nvFatbinGet(handle, fatbin.data());
  if (status == NVFATBIN_SUCCESS) return fatbin;
  return mlir::emitError(session.location) << "nvFatbin: " << nvFatbinGetErrorString(status);
}

}  // namespace kiln
