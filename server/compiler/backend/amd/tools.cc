#include "server/compiler/backend/amd/tools.h"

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

LLD_HAS_DRIVER(elf)

namespace kiln {
namespace {

// Returns the relocatable object, or an empty string after an error. The assembler gets an empty
// file system, so the text cannot include files.
std::string RunAssembler(const llvm::TargetMachine& machine, const std::string& assembly,
                         llvm::function_ref<void(const llvm::SMDiagnostic&)> report) {
  const llvm::Target& target = machine.getTarget();
  const llvm::Triple& triple = machine.getTargetTriple();
  const llvm::MCTargetOptions options;
  // Use a fresh subtarget, because the parser modifies it.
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

}  // namespace

FailureOr<std::string> AssembleAmdgpu(Session& session, const std::string& assembly,
                                      const MachineSpec& spec, Locator& locator) {
  const llvm::TargetMachine& machine = session.workspace.NewMachine(spec);
  std::optional<Listing> listing;
  const auto report = [&](const llvm::SMDiagnostic& diagnostic) {
    if (diagnostic.getKind() > llvm::SourceMgr::DK_Warning) return;
    if (!listing) listing.emplace(assembly, Syntax::kAmdgpu);
    Emit(diagnostic.getKind() == llvm::SourceMgr::DK_Error ? v1::ERROR : v1::WARNING,
         locator.InAssemblyLine(*listing, std::max(diagnostic.getLineNo(), 0)))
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

LinkResult LinkHsaco(Session& session, std::vector<std::string> relocatables) {
  // lld keeps its state in one global context, so only one thread may link at a time.
  static std::mutex lld_mutex;
  static bool usable = true;
  Files files;
  std::vector<const char*> arguments = {
      "ld.lld", "-shared", "-o", "-", "--threads=1", "--no-undefined", "--no-dependent-libraries"};
  for (std::string& relocatable : relocatables) {
    v1::File& input = *files.Add();
    input.set_name("kernel" + std::to_string(files.size()) + ".o");
    input.set_content(std::move(relocatable));
    arguments.push_back(input.name().c_str());
  }
  Enclosure enclosure(&files);
  std::string log;
  llvm::raw_string_ostream log_stream(log);
  llvm::raw_string_ostream output(enclosure.out);

  const std::lock_guard lock(lld_mutex);
  if (!usable) {
    session.result().set_tainted(true);
    return {.log = "lld has crashed in this process; restart the server"};
  }
  const lld::Result result =
      lld::lldMain(arguments, output, log_stream, {{lld::Gnu, &lld::elf::link}});
  usable = result.canRunAgain;
  if (!usable) session.result().set_tainted(true);
  return {result.retCode == 0 ? std::move(enclosure.out) : "", std::move(log)};
}

}  // namespace kiln
