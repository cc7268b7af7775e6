#include "server/compiler/backend/nvidia/log.h"

#include <re2/re2.h>

#include "llvm/Object/ELFObjectFile.h"

namespace kiln {
namespace {

constexpr int kMaxMessages = 100;

// The number before `unit` in `line`, or 0.
uint64_t Figure(llvm::StringRef line, llvm::StringRef unit) {
  uint64_t value = 0;
  const size_t end = line.find(unit);
  if (end != llvm::StringRef::npos)
    (void)line.take_front(end).rsplit(' ').second.getAsInteger(10, value);
  return value;
}

// The assembler says nothing of these; the figure that it gives is for one frame.
bool HasUnboundedStack(const Listing& listing, const Listing::Function& kernel) {
  const auto has = [](const Listing::Function& function, std::string_view word) {
    return function.text.find(word) != std::string_view::npos;
  };
  if (!has(kernel, "call")) return has(kernel, "\talloca.u");
  return llvm::any_of(listing.Reach(kernel), [&](const Listing::Function* function) {
    return has(*function, "\talloca.u") || has(*function, ".callprototype") ||
           listing.IsRecursive(*function);
  });
}

llvm::StringMap<uint64_t> CodeSizes(const std::string& cubin) {
  llvm::StringMap<uint64_t> sizes;
  const auto elf = llvm::expectedToOptional(llvm::object::ELF64LEObjectFile::create({cubin, ""}));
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
      location = locator.InAssemblyLine(ptx, Syntax::kPtx, parsed);
    } else if (RE2::PartialMatch(text, function_name, &function)) {
      location = locator.OfSymbol(function);
    }
    mlir::InFlightDiagnostic diagnostic = Emit(severity, location) << "ptxas: " << text;
    if (text.ends_with("'gpu-name'")) {
      diagnostic << "; this CUDA release makes no cubins for that chip (see `kiln targets`)";
    }
  }
}

std::vector<v1::KernelReport> ReadKernelReports(llvm::StringRef log, const std::string& ptx,
                                                const std::string& cubin) {
  llvm::StringMap<v1::KernelReport> figures;
  std::vector<llvm::StringRef> kernels;
  v1::KernelReport* current = nullptr;
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    const llvm::StringRef kernel = line.split("Compiling entry function '").second;
    if (!kernel.empty()) kernels.push_back(kernel.split('\'').first);
    if (const llvm::StringRef name = line.split("Function properties for ").second; !name.empty()) {
      current = &figures[name.trim()];
    } else if (current != nullptr && line.contains(" bytes stack frame")) {
      current->set_stack_bytes(Figure(line, " bytes stack frame"));
      current->set_spill_bytes(Figure(line, " bytes spill stores"));
    } else if (current != nullptr && line.contains(": Used ")) {
      current->set_registers(Figure(line, " registers"));
      current->set_shared_bytes(Figure(line, " bytes smem"));
      current->set_stack_bytes(
          std::max(current->stack_bytes(), Figure(line, " bytes cumulative stack size")));
    }
  }
  const llvm::StringMap<uint64_t> sizes = CodeSizes(cubin);
  const Listing listing(ptx, Syntax::kPtx);
  // A definition follows its declaration, and so replaces it here.
  llvm::StringMap<const Listing::Function*> listed;
  for (const Listing::Function& function : listing.functions()) listed[function.name] = &function;
  std::vector<v1::KernelReport> reports;
  for (const llvm::StringRef name : kernels) {
    if (!sizes.contains(name)) continue;
    v1::KernelReport& report = reports.emplace_back(figures.lookup(name));
    report.set_name(name.str());
    report.set_code_bytes(sizes.lookup(name));
    report.set_unbounded_stack(!listed.contains(name) || HasUnboundedStack(listing, *listed[name]));
  }
  // The assembler's threads finish in any order.
  std::ranges::sort(reports, {}, [&](const v1::KernelReport& report) {
    return std::pair(listed.lookup(report.name()), std::string_view(report.name()));
  });
  return reports;
}

}  // namespace kiln
