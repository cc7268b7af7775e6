#include "server/compiler/passes/codegen.h"

#include <vector>

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Support/thread.h"
#include "server/compiler/backend/join.h"
#include "server/compiler/passes/checks.h"
#include "server/compiler/passes/llvm_passes.h"
#include "server/compiler/support/crash_guard.h"
#include "server/compiler/support/serialize.h"

namespace kiln {
namespace {

// Code generation costs about this many instructions' worth for each kernel and for each
// integer division, which becomes a long sequence.
constexpr size_t kKernelWeight = 60;
constexpr size_t kDivisionWeight = 40;
// A part must weigh this much to be worth a thread.
constexpr size_t kMinPartWeight = 300;

size_t Weight(const llvm::Function& kernel) {
  size_t weight = kKernelWeight;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    weight += instruction.isIntDivRem() ? kDivisionWeight : 1;
  }
  return weight;
}

// Whether the function's code is the same with or without the others.
bool StandsAlone(const llvm::Function& function) {
  return IsKernel(function) && function.hasExternalLinkage() && function.use_empty() &&
         !function.hasSection() && !function.hasComdat() &&
         llvm::all_of(llvm::instructions(function), [](const llvm::Instruction& instruction) {
           const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
           return call == nullptr || call->isInlineAsm() ||
                  call->getIntrinsicID() != llvm::Intrinsic::not_intrinsic;
         });
}

// Deals out the kernels, heaviest first, so that like ones are spread evenly however wrong
// their weights are. Gives no parts if the module cannot be divided.
std::vector<AssemblyPart> Divide(const llvm::Module& module, unsigned threads) {
  if (threads < 2 || !llvm::all_of(module.getFunctionDefs(), StandsAlone)) return {};
  std::multimap<size_t, AssemblyPart::Kernel, std::greater<>> kernels;
  size_t total = 0;
  for (const llvm::Function& kernel : module.getFunctionDefs()) {
    total += kernels.insert({Weight(kernel), {kernel.getName().str(), kernels.size()}})->first;
  }
  const size_t count = std::min({size_t{threads}, total / kMinPartWeight, kernels.size()});
  if (count < 2 || !CanJoin(module)) return {};
  std::vector<AssemblyPart> parts(count);
  std::vector<size_t> weights(count);
  for (const auto& [weight, kernel] : kernels) {
    const size_t lightest = std::ranges::min_element(weights) - weights.begin();
    weights[lightest] += weight;
    parts[lightest].kernels.push_back(kernel);
  }
  for (AssemblyPart& part : parts)
    std::ranges::sort(part.kernels, {}, &AssemblyPart::Kernel::number);
  return parts;
}

// Leaves the part's text empty if LLVM has anything to say: the whole module is then
// compiled again, and reports it in order.
void CompilePart(const std::string& bitcode, CodeGenerator& generator, AssemblyPart& part) {
  llvm::LLVMContext context;
  bool quiet = true;
  NoteDiagnostics(context, quiet);
  const std::unique_ptr<llvm::Module> module =
      llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, ""}, context));
  std::vector<llvm::Function*> others;
  auto next = part.kernels.begin();
  for (llvm::Function& kernel : module->getFunctionDefs()) {
    if (next != part.kernels.end() && next->name == kernel.getName()) {
      ++next;
    } else {
      others.push_back(&kernel);
    }
  }
  for (llvm::Function* kernel : others) kernel->deleteBody();
  if (llvm::errorToBool(module->materializeAll())) return;
  for (llvm::Function* kernel : others) kernel->eraseFromParent();
  std::string text = generator.Run(*module);
  if (quiet) part.text = std::move(text);
}

}  // namespace

std::optional<std::string> GenerateInParts(Session& session, const llvm::Module& module,
                                           const Backend& backend) {
  std::vector<AssemblyPart> parts = Divide(module, session.threads);
  if (parts.empty()) return std::nullopt;
  const std::string bitcode = ToBitcode(module, /*for_reloading=*/true);
  std::atomic<bool> crashed = false;
  std::vector<llvm::thread> threads;
  threads.reserve(parts.size());
  for (AssemblyPart& part : parts) {
    threads.emplace_back(std::optional<unsigned>(kCompilerStackBytes),
                         [&, generator = &session.workspace.NewGenerator(backend.machine)] {
                           if (RunGuarded([&] { CompilePart(bitcode, *generator, part); })) {
                             crashed = true;
                           }
                         });
  }
  for (llvm::thread& thread : threads) thread.join();
  if (crashed) session.result().set_tainted(true);
  if (llvm::any_of(parts, [](const AssemblyPart& part) { return part.text.empty(); })) {
    return std::nullopt;
  }
  return backend.traits->syntax == Syntax::kPtx ? JoinPtx(parts) : JoinAmdgpu(parts);
}

}  // namespace kiln
