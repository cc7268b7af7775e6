#include "server/compiler/passes/codegen.h"

#include <vector>

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/thread.h"
#include "server/compiler/passes/checks.h"
#include "server/compiler/passes/llvm_passes.h"
#include "server/compiler/support/crash_guard.h"
#include "server/compiler/support/serialize.h"

namespace kiln {
namespace {

// Code generation costs about this many instructions' worth for each kernel,
constexpr size_t kKernelWeight = 60;
// and a part must weigh this much to be worth a thread.
constexpr size_t kMinPartWeight = 300;

size_t Weight(const llvm::Function& kernel) { return kKernelWeight + kernel.getInstructionCount(); }

// Whether the kernel's code is the same with or without the others. Inline assembly and
// calls can hold numbers that count through the whole module.
bool StandsAlone(const llvm::Function& function) {
  return IsKernel(function) && function.hasExternalLinkage() && function.use_empty() &&
         !function.hasSection() && !function.hasComdat() &&
         llvm::all_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
           const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
           return call == nullptr || call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic;
         });
}

// Runs of kernels, of about equal weight; none if the module cannot be divided.
std::vector<AssemblyPart> Divide(const llvm::Module& module, unsigned threads) {
  // Joining renumbers labels by their spelling, which no other name may share.
  const auto looks_like_label = [](const llvm::GlobalValue& value) {
    const llvm::StringRef name = value.getName();
    return name.contains("BB") || name.contains("func_end") || name.contains("local_depot");
  };
  if (threads < 2 || !module.debug_compile_units().empty() ||
      !module.getModuleInlineAsm().empty() ||
      llvm::any_of(module.global_values(), looks_like_label)) {
    return {};
  }
  size_t total = 0;
  for (const llvm::Function& function : module.getFunctionDefs()) {
    if (!StandsAlone(function)) return {};
    total += Weight(function);
  }
  const size_t count = std::min<size_t>(threads, total / kMinPartWeight);
  std::vector<AssemblyPart> parts;
  size_t number = 0;
  size_t done = 0;
  for (const llvm::Function& kernel : module.getFunctionDefs()) {
    if (parts.empty() || (done + Weight(kernel) / 2) * count >= total * parts.size()) {
      parts.push_back({.first_number = number, .first_kernel = kernel.getName().str()});
    }
    parts.back().last_kernel = kernel.getName();
    ++number;
    done += Weight(kernel);
  }
  return parts;
}

// Leaves the part's text empty if LLVM has anything to say: the whole module is then
// compiled again, and reports it in order.
void CompilePart(const std::string& bitcode, llvm::TargetMachine& machine, AssemblyPart& part) {
  llvm::LLVMContext context;
  bool quiet = true;
  NoteDiagnostics(context, quiet);
  const std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, ""}, context));
  std::vector<llvm::Function*> others;
  bool inside = false;
  for (llvm::Function& kernel : module->getFunctionDefs()) {
    inside |= kernel.getName() == part.first_kernel;
    if (!inside) others.push_back(&kernel);
    inside &= kernel.getName() != part.last_kernel;
  }
  for (llvm::Function* kernel : others) kernel->deleteBody();
  if (llvm::errorToBool(module->materializeAll())) return;
  for (llvm::Function* kernel : others) kernel->eraseFromParent();
  std::string text = EmitAssembly(*module, machine);
  if (quiet) part.text = std::move(text);
}

std::optional<std::string> GenerateInParts(Session& session, const llvm::Module& module,
                                           const Backend& backend) {
  std::vector<AssemblyPart> parts = Divide(module, session.threads);
  if (parts.size() < 2 || !backend.CanJoin(module)) return std::nullopt;
  const std::string bitcode = ToBitcode(module, /*for_reloading=*/true);
  std::atomic<bool> crashed = false;
  std::vector<llvm::thread> threads;
  threads.reserve(parts.size());
  for (AssemblyPart& part : parts) {
    threads.emplace_back(std::optional<unsigned>(kCompilerStackBytes),
                         [&, machine = &session.workspace.NewMachine(backend.machine)] {
                           if (RunGuarded([&] { CompilePart(bitcode, *machine, part); })) {
                             crashed = true;
                           }
                         });
  }
  for (llvm::thread& thread : threads) thread.join();
  if (crashed) session.result().set_tainted(true);
  if (llvm::any_of(parts, [](const AssemblyPart& part) { return part.text.empty(); })) {
    return std::nullopt;
  }
  return backend.Join(parts);
}

}  // namespace

std::string GenerateCode(Session& session, llvm::Module& module, const Backend& backend,
                         llvm::TargetMachine& machine) {
  std::optional<std::string> joined = GenerateInParts(session, module, backend);
  return joined ? std::move(*joined) : EmitAssembly(module, machine);
}

}  // namespace kiln
