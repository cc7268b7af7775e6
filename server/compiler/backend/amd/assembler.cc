#include <mutex>

#include "lld/Common/Driver.h"
#include "llvm/MC/MCAsmBackend.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCCodeEmitter.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCObjectWriter.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/VirtualFileSystem.h"
#include "server/compiler/backend/amd/tools.h"

LLD_HAS_DRIVER(elf)

namespace kiln {
namespace {

// Gives the relocatable object, or nothing after an error. The text can include no file.
std::string RunAssembler(const llvm::TargetMachine& machine, const std::string& assembly,
                         llvm::function_ref<void(const llvm::SMDiagnostic&)> report) {
  const llvm::Target& target = machine.getTarget();
  const llvm::Triple& triple = machine.getTargetTriple();
  const llvm::MCTargetOptions options;
  // The parser changes it.
  const std::unique_ptr<llvm::MCSubtargetInfo> subtarget(target.createMCSubtargetInfo(
      triple, machine.getTargetCPU(), machine.getTargetFeatureString()));
  llvm::SourceMgr sources(llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>());
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(assembly), {});
  llvm::MCContext context(triple, machine.getMCAsmInfo(), machine.getMCRegisterInfo(),
                          subtarget.get(), &sources, &options);
  context.setDiagnosticHandler(
      [&](const llvm::SMDiagnostic& diagnostic, auto&&...) { report(diagnostic); });
  const std::unique_ptr<llvm::MCObjectFileInfo> file_info(
      target.createMCObjectFileInfo(context, /*PIC=*/false));
  context.setObjectFileInfo(file_info.get());

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  std::unique_ptr<llvm::MCAsmBackend> backend(
      target.createMCAsmBackend(*subtarget, *machine.getMCRegisterInfo(), options));
  std::unique_ptr<llvm::MCObjectWriter> writer = backend->createObjectWriter(stream);
  const std::unique_ptr<llvm::MCStreamer> streamer(
      target.createMCObjectStreamer(triple, context, std::move(backend), std::move(writer),
                                    std::unique_ptr<llvm::MCCodeEmitter>(target.createMCCodeEmitter(
                                        *machine.getMCInstrInfo(), context)),
                                    *subtarget));
  const std::unique_ptr<llvm::MCAsmParser> parser(
      llvm::createMCAsmParser(sources, context, *streamer, *machine.getMCAsmInfo()));
  const std::unique_ptr<llvm::MCTargetAsmParser> target_parser(
      target.createMCAsmParser(*subtarget, *parser, *machine.getMCInstrInfo(), options));
  parser->setTargetParser(*target_parser);
  return parser->Run(/*NoInitialTextSection=*/false) ? "" : std::string(bytes);
}

FailureOr<std::string> Assemble(Session& session, const std::string& assembly,
                                const MachineSpec& spec, Locator& locator) {
  const llvm::TargetMachine& machine = session.workspace.NewMachine(spec);
  const auto report = [&](const llvm::SMDiagnostic& diagnostic) {
    if (diagnostic.getKind() > llvm::SourceMgr::DK_Warning) return;
    Emit(diagnostic.getKind() == llvm::SourceMgr::DK_Error ? v1::ERROR : v1::WARNING,
         locator.InAssemblyLine(assembly, Syntax::kAmdgpu, std::max(diagnostic.getLineNo(), 0)))
        << diagnostic.getMessage() << ", in assembly `" << diagnostic.getLineContents().trim()
        << "`"
        << (diagnostic.getMessage().starts_with("Could not find inc")
                ? "; assembly cannot read the server's files"
                : "");
  };
  std::string object = RunAssembler(machine, assembly, report);
  if (object.empty() || session.has_errors()) return failure();
  return object;
}

FailureOr<std::string> RunLinker(Session& session, std::string relocatable) {
  // lld has one global context.
  static std::mutex turn;
  static bool usable = true;
  Files files;
  v1::File& input = *files.Add();
  input.set_name("kernel.o");
  input.set_content(std::move(relocatable));
  Enclosure enclosure(&files);
  std::string log;
  llvm::raw_string_ostream log_stream(log);
  llvm::raw_string_ostream output(enclosure.out);

  const std::lock_guard lock(turn);
  if (!usable) {
    return mlir::emitError(session.location)
           << "lld has crashed in this process; restart the server";
  }
  const lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "kernel.o", "-o", "-", "--threads=1", "--no-undefined",
                    "--no-dependent-libraries"},
                   output, log_stream, {{lld::Gnu, &lld::elf::link}});
  usable = result.canRunAgain;
  if (!usable) session.result().set_tainted(true);
  if (!log.empty()) Emit(result.retCode == 0 ? v1::WARNING : v1::ERROR, session.location) << log;
  if (result.retCode != 0) return failure();
  return std::move(enclosure.out);
}

}  // namespace

FailureOr<Object> AssembleHsaco(Session& session, const std::string& assembly,
                                const MachineSpec& machine, Locator& locator) {
  FailureOr<std::string> bytes = Assemble(session, assembly, machine, locator);
  if (succeeded(bytes)) bytes = RunLinker(session, std::move(*bytes));
  if (failed(bytes)) return failure();
  std::optional<std::vector<v1::KernelReport>> kernels = ReadHsacoReports(*bytes);
  if (!kernels) {
    return mlir::emitError(session.location)
           << "the assembly must have exactly one .amdgpu_metadata block";
  }
  return Object{std::move(*bytes), std::move(*kernels)};
}

}  // namespace kiln
