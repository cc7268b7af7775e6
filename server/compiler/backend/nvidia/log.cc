#include "server/compiler/backend/nvidia/log.h"

#include <re2/re2.h>

#include "server/compiler/backend/elf.h"
#include "server/compiler/ir/call_graph.h"

namespace kiln {
namespace {

constexpr int kMaxMessages = 100;

// The number before `unit` in `line`, if it has one.
std::optional<uint64_t> Figure(llvm::StringRef line, llvm::StringRef unit) {
  uint64_t value = 0;
  const size_t end = line.find(unit);
  if (end == llvm::StringRef::npos ||
      !llvm::to_integer(line.take_front(end).rsplit(' ').second, value))
    return std::nullopt;
  return value;
}

// What the log says of one function.
struct Figures {
  std::optional<uint64_t> frame;
  std::optional<uint64_t> spills;
  std::optional<uint64_t> registers;
  // The log leaves these out where they are 0.
  uint64_t shared = 0;
  uint64_t whole_stack = 0;
};

llvm::StringMap<uint64_t> CodeSizes(const std::string& cubin) {
  llvm::StringMap<uint64_t> sizes;
  const std::optional<Elf> elf = OpenElf(cubin);
  if (!elf) return sizes;
  for (const llvm::object::SectionRef section : elf->sections()) {
    llvm::StringRef name = llvm::expectedToOptional(section.getName()).value_or("");
    if (name.consume_front(".text.")) sizes[name] = section.getSize();
  }
  return sizes;
}

}  // namespace

void ReportAssemblerLog(llvm::StringRef log, const std::string& ptx, Session& session,
                        Locator& locator) {
  if (!log.contains("error") && !log.contains("warning") && !log.contains("fatal") &&
      !log.contains("Loss")) {
    return;
  }
  static const RE2 message(R"(ptxas (?:.*?line (\d+); )?(error|fatal|warning|info)\s*: (.*))",
                           RE2::Latin1);
  static const RE2 function_name(R"((?:function|entry) '?([\w$]+))", RE2::Latin1);
  static const RE2 needs_specific_chip(
      R"('(?:wgmma|setmaxnreg).*not supported on \.target '(sm_90)')");
  const Listing listing(ptx, Syntax::kPtx);
  int count = 0;
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    std::string number;
    std::string kind;
    std::string text;
    if (!RE2::FullMatch(line.str(), message, &number, &kind, &text)) continue;
    if (kind == "info" && text.find("Performance Loss") == std::string::npos) continue;
    if (text.starts_with("Ptx assembly aborted") && session.has_errors()) continue;
    const v1::Severity severity = kind == "error" || kind == "fatal" ? v1::ERROR : v1::WARNING;
    if (++count > kMaxMessages && (severity == v1::WARNING || session.has_errors())) continue;
    std::string function;
    mlir::Location location = session.location;
    if (size_t parsed = 0; llvm::to_integer(number, parsed)) {
      location = locator.InAssemblyLine(listing, parsed);
    } else if (RE2::PartialMatch(text, function_name, &function)) {
      location = locator.OfSymbol(function);
    }
    mlir::InFlightDiagnostic diagnostic = Emit(severity, location) << "ptxas: " << text;
    if (text.ends_with("'gpu-name'")) {
      diagnostic << "; this CUDA release makes no cubins for that chip (see `kiln targets`)";
    } else if (std::string chip; RE2::PartialMatch(text, needs_specific_chip, &chip)) {
      diagnostic << "; use " << chip << "a";
    }
  }
}

void ReadKernelReports(llvm::StringRef log, const ReportSources& sources, Object& object) {
  llvm::StringMap<Figures> figures;
  Figures* current = nullptr;
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    if (const llvm::StringRef name = line.split("Function properties for ").second; !name.empty()) {
      current = &figures[name.trim()];
    } else if (current != nullptr && line.contains(" bytes stack frame")) {
      // A function is compiled again for each kernel that calls it.
      current->frame = std::max(current->frame, Figure(line, " bytes stack frame"));
      current->spills = std::max(current->spills, Figure(line, " bytes spill stores"));
    } else if (current != nullptr && line.contains(": Used ")) {
      current->registers = Figure(line, " registers");
      current->shared = Figure(line, " bytes smem").value_or(0);
      current->whole_stack = Figure(line, " bytes cumulative stack size").value_or(0);
    }
  }
  // Of assembly that a hook wrote, nothing is known but what its text holds.
  static const RE2 grows_stack(R"(\b(call|alloca)\b)", RE2::Latin1);
  const bool may_call = sources.module == nullptr && RE2::PartialMatch(sources.ptx, grows_stack);
  const llvm::StringMap<uint64_t> sizes = CodeSizes(object.bytes);
  CallGraph calls;
  for (const std::string& name : CubinKernels(object.bytes)) {
    const Figures own = figures.lookup(name);
    const llvm::Function* kernel =
        sources.module != nullptr ? sources.module->getFunction(name) : nullptr;
    // One that inline assembly defines is not in the module.
    const bool has_unknown_callees = kernel == nullptr && (may_call || sources.module != nullptr);
    v1::KernelReport& report = object.kernels.emplace_back();
    report.set_unbounded_stack(kernel != nullptr ? calls.HasUnboundedStack(*kernel)
                                                 : has_unknown_callees);
    uint64_t spills = own.spills.value_or(0);
    for (const llvm::Function* callee : kernel != nullptr ? calls.Reach(*kernel) : Functions()) {
      if (callee != kernel) spills += figures.lookup(SymbolName(*callee)).spills.value_or(0);
    }
    report.set_name(name);
    report.set_registers(own.registers.value_or(0));
    report.set_spill_bytes(spills);
    report.set_stack_bytes(std::max(own.frame.value_or(0), own.whole_stack));
    report.set_shared_bytes(own.shared);
    report.set_code_bytes(sizes.lookup(name));
    // In relocatable code, it is the linker that adds up what a kernel and its callees need.
    if (!own.frame || !own.spills || !own.registers || !sizes.contains(name) ||
        sources.is_relocatable) {
      for (const char* figure :
           {"registers", "spill_bytes", "stack_bytes", "shared_bytes", "code_bytes"}) {
        report.add_unknown_figures(figure);
      }
    } else if (has_unknown_callees) {
      report.add_unknown_figures("spill_bytes");
    }
  }
}

std::vector<std::string> CubinKernels(const std::string& cubin) {
  constexpr uint8_t kEntryPoint = 0x10;
  std::vector<std::string> names;
  const std::optional<Elf> elf = OpenElf(cubin);
  if (!elf) return names;
  for (const llvm::object::ELFSymbolRef symbol : elf->symbols()) {
    if (symbol.getELFType() == llvm::ELF::STT_FUNC && (symbol.getOther() & kEntryPoint) != 0) {
      names.push_back(llvm::expectedToOptional(symbol.getName()).value_or("").str());
    }
  }
  return names;
}

}  // namespace kiln
