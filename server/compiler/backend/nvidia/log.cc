#include "server/compiler/backend/nvidia/log.h"

#include <re2/re2.h>

#include "common/text.h"
#include "server/compiler/backend/nvidia/cubin.h"
#include "server/compiler/backend/nvidia/ptx_calls.h"
#include "server/compiler/ir/call_graph.h"

namespace kiln {
namespace {

constexpr int kMaxMessages = 100;

// Returns the number that precedes `unit` in `line`, if there is one.
std::optional<uint64_t> Figure(llvm::StringRef line, llvm::StringRef unit) {
  uint64_t value = 0;
  const size_t end = line.find(unit);
  if (end == llvm::StringRef::npos ||
      !llvm::to_integer(line.take_front(end).rsplit(' ').second, value))
    return std::nullopt;
  return value;
}

// The figures that the assembler's log reports for one function.
struct Figures {
  std::optional<uint64_t> frame;
  std::optional<uint64_t> spills;
  std::optional<uint64_t> registers;
  // The log leaves these out where they are 0.
  uint64_t shared = 0;
  uint64_t whole_stack = 0;
};

// Returns the largest block that can run with this many registers per thread. A block's warps are
// spread over four register files of 16,384 registers each, and a thread's registers are allocated
// in multiples of eight.
uint32_t MaxThreadsWith(uint64_t registers) {
  const uint64_t for_each_warp = kWarpSize * llvm::alignTo(std::max<uint64_t>(registers, 1), 8);
  return 4 * (16384 / for_each_warp) * kWarpSize;
}

// Finds what a kernel can call, from the IR if it is available, and otherwise from the PTX.
class ReachFinder {
 public:
  explicit ReachFinder(const PtxSource& source) : source_(source) {}

  PtxReach Of(const std::string& name) {
    const llvm::Function* kernel =
        source_.module != nullptr ? source_.module->getFunction(name) : nullptr;
    // A kernel that is defined by inline assembly is not in the module.
    if (kernel == nullptr) {
      if (!ptx_calls_) ptx_calls_.emplace(source_.ptx);
      return ptx_calls_->From(name);
    }
    PtxReach reach = {.has_unbounded_stack = ir_calls_.HasUnboundedStack(*kernel)};
    const Functions reached = ir_calls_.Reach(*kernel);
    for (const llvm::Function* callee : llvm::drop_begin(reached))
      reach.callees.push_back(SymbolName(*callee));
    return reach;
  }

 private:
  const PtxSource& source_;
  CallGraph ir_calls_;
  std::optional<PtxCallGraph> ptx_calls_;
};

// Whether this part of the log has an error or a warning.
bool HasDiagnostic(llvm::StringRef text) {
  return text.contains("error   :") || text.contains("warning :") || text.contains("fatal   :") ||
         text.contains("Performance Loss");
}

}  // namespace

void ReportAssemblerLog(llvm::StringRef log, const std::string& ptx, Session& session,
                        Locator& locator) {
  if (!HasDiagnostic(log)) return;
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
    if (!HasDiagnostic(line) || !RE2::FullMatch(line.str(), message, &number, &kind, &text))
      continue;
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

void ReadKernelReports(llvm::StringRef log, const PtxSource& source, Object& object) {
  llvm::StringMap<Figures> figures;
  Figures* current = nullptr;
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    if (const llvm::StringRef name = line.split("Function properties for ").second; !name.empty()) {
      current = &figures[name.trim()];
    } else if (current != nullptr && line.contains(" bytes stack frame")) {
      // A function is compiled again for each kernel that calls it, so keep the largest figures.
      current->frame = std::max(current->frame, Figure(line, " bytes stack frame"));
      current->spills = std::max(current->spills, Figure(line, " bytes spill stores"));
    } else if (current != nullptr && line.contains(": Used ")) {
      current->registers = Figure(line, " registers");
      current->shared = Figure(line, " bytes smem").value_or(0);
      current->whole_stack = Figure(line, " bytes cumulative stack size").value_or(0);
    }
  }
  object.kernels = ReadCubinKernels(object.bytes);
  ReachFinder reach_finder(source);
  for (v1::KernelReport& report : object.kernels) {
    const Figures own = figures.lookup(report.name());
    const PtxReach reach = reach_finder.Of(report.name());
    uint64_t spills = own.spills.value_or(0);
    for (const std::string& callee : reach.callees)
      spills += figures.lookup(callee).spills.value_or(0);
    report.set_registers(own.registers.value_or(0));
    report.set_spill_bytes(spills);
    report.set_stack_bytes(std::max(own.frame.value_or(0), own.whole_stack));
    report.set_unbounded_stack(reach.has_unbounded_stack);
    report.set_shared_bytes(own.shared);
    report.set_uses_dynamic_shared(reach.uses_dynamic_shared);
    report.set_max_block_threads(
        std::min(report.max_block_threads(), MaxThreadsWith(report.registers())));
    // In relocatable code the figures are incomplete, because only the linker adds up what a kernel
    // and its callees need.
    if (!own.frame || !own.spills || !own.registers || report.code_bytes() == 0 ||
        source.is_relocatable) {
      for (const char* figure :
           {"registers", "spill_bytes", "stack_bytes", "shared_bytes", "code_bytes"}) {
        report.add_unknown_figures(figure);
      }
    }
  }
}

std::string FiguresInLog(llvm::StringRef log) {
  std::string figures;
  for (llvm::StringRef line : llvm::split(log, '\n')) {
    // The library puts this prefix on continuation lines. Remove it, because the ptxas program does
    // not print it.
    line.consume_front("ptxas         . ");
    line = line.trim('\0');
    // Drop the compile time, which would make identical requests return different results.
    if (!line.empty() && !HasDiagnostic(line) && !line.contains(": Compile time = "))
      figures.append(line).append("\n");
  }
  return ToValidUtf8(figures);
}

}  // namespace kiln
