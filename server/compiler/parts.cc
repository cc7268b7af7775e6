#include "server/compiler/parts.h"

#include <map>
#include <vector>

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "server/compiler/backend/join.h"
#include "server/compiler/ir/llvm_passes.h"
#include "server/compiler/runtime/parallel.h"
#include "server/compiler/runtime/serialize.h"
#include "server/compiler/translate/checks.h"

namespace kiln {
namespace {

// Compiling costs about this many instructions' worth for each kernel, and for each
// integer division or call, which become long sequences.
constexpr size_t kKernelWeight = 60;
constexpr size_t kSequenceWeight = 40;
// A part must weigh this much to be worth a thread.
constexpr size_t kMinPartWeight = 300;

bool CallsFunction(const llvm::Instruction& instruction) {
  const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
  return call != nullptr && !call->isInlineAsm() &&
         call->getIntrinsicID() == llvm::Intrinsic::not_intrinsic;
}

size_t Weight(const llvm::Function& kernel) {
  size_t weight = kKernelWeight;
  for (const llvm::Instruction& instruction : llvm::instructions(kernel)) {
    weight += instruction.isIntDivRem() || CallsFunction(instruction) ? kSequenceWeight : 1;
  }
  return weight;
}

bool IsPlainKernel(const llvm::Function& function) {
  return IsKernel(function) && function.hasExternalLinkage() && function.use_empty() &&
         !function.hasSection() && !function.hasComdat();
}

// Whether each function's code is the same with or without the others.
bool AllStandAlone(const llvm::Module& module) {
  return llvm::all_of(module.getFunctionDefs(), [](const llvm::Function& function) {
    return IsPlainKernel(function) && llvm::none_of(llvm::instructions(function), CallsFunction);
  });
}

// Whether optimizing is likely to leave kernels that stand alone and use no variable.
bool MayComeApart(const llvm::Module& module) {
  const auto will_be_inlined = [](const llvm::Function& function) {
    return function.hasLocalLinkage() && !function.hasFnAttribute(llvm::Attribute::NoInline);
  };
  // The libraries' settings, which are numbers for AMD and strings for NVIDIA.
  const auto will_be_folded = [](const llvm::GlobalVariable& global) {
    return global.isConstant() && global.hasInitializer() &&
           (global.getValueType()->isIntegerTy() || global.getName().starts_with(".str"));
  };
  return llvm::all_of(module.globals(), will_be_folded) &&
         llvm::all_of(module.getFunctionDefs(), [&](const llvm::Function& function) {
           return IsPlainKernel(function) || will_be_inlined(function);
         });
}

// Deals out the kernels, heaviest first, so that like ones are spread evenly however wrong
// their weights are. Gives no parts if one would be best.
std::vector<AssemblyPart> Divide(const llvm::Module& module, unsigned threads) {
  std::multimap<size_t, AssemblyPart::Kernel, std::greater<>> kernels;
  size_t total = 0;
  for (const llvm::Function& kernel : module.getFunctionDefs()) {
    if (!IsKernel(kernel)) continue;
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

// One thread's copy of the module.
class Copy {
 public:
  Copy(const std::string& bitcode, AssemblyPart& part, Workspace& workspace,
       const MachineSpec& spec)
      : bitcode_(bitcode),
        part_(part),
        machine_(workspace.NewMachine(spec)),
        generator_(workspace.NewGenerator(spec)) {}

  void Optimize() {
    Open();
    ok_ &= !llvm::errorToBool(module_->materializeAll());
    kiln::Optimize(*module_, machine_, /*only_inline_into=*/others_);
    ok_ &= AllStandAlone(*module_) && module_->global_empty();
  }

  void Generate() {
    if (module_ == nullptr) Open();
    for (llvm::Function* kernel : others_) kernel->deleteBody();
    ok_ &= !llvm::errorToBool(module_->materializeAll());
    for (llvm::Function* kernel : others_) kernel->eraseFromParent();
    part_.text = generator_.Run(*module_);
  }

  bool ok() const { return ok_; }

 private:
  void Open() {
    NoteDiagnostics(context_, ok_);
    module_ = llvm::cantFail(llvm::getLazyBitcodeModule({bitcode_, ""}, context_));
    for (llvm::Function& function : module_->getFunctionDefs()) {
      if (IsKernel(function)) others_.insert(&function);
    }
    for (const AssemblyPart::Kernel& kernel : part_.kernels) {
      others_.erase(module_->getFunction(kernel.name));
    }
  }

  const std::string& bitcode_;
  AssemblyPart& part_;
  llvm::TargetMachine& machine_;
  CodeGenerator& generator_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::Module> module_;
  llvm::DenseSet<llvm::Function*> others_;
  bool ok_ = true;
};

std::optional<std::string> Compile(Session& session, const llvm::Module& module,
                                   const Backend& backend, bool optimize) {
  std::vector<AssemblyPart> parts = Divide(module, session.threads);
  if (parts.empty()) return std::nullopt;
  const std::string bitcode = ToBitcode(module, /*for_reloading=*/true);
  std::vector<Copy*> copies;
  copies.reserve(parts.size());
  for (AssemblyPart& part : parts) {
    auto copy = std::make_unique<Copy>(bitcode, part, session.workspace, backend.machine);
    copies.push_back(session.workspace.Keep(std::move(copy)).get());
  }
  const auto all = [&](void (Copy::*step)()) {
    return succeeded(
               RunSideBySide(session, copies.size(), [&](size_t i) { (copies[i]->*step)(); })) &&
           llvm::all_of(copies, std::mem_fn(&Copy::ok));
  };
  if (optimize && (!all(&Copy::Optimize) || failed(session.Enter(Step::kCodegen))))
    return std::nullopt;
  if (!all(&Copy::Generate)) return std::nullopt;
  return backend.traits->syntax == Syntax::kPtx ? JoinPtx(parts) : JoinAmdgpu(parts);
}

}  // namespace

std::optional<std::string> GenerateInParts(Session& session, const llvm::Module& module,
                                           const Backend& backend) {
  if (session.threads < 2 || !AllStandAlone(module)) return std::nullopt;
  return Compile(session, module, backend, /*optimize=*/false);
}

std::optional<std::string> OptimizeAndGenerateInParts(Session& session, const llvm::Module& module,
                                                      const Backend& backend) {
  if (session.threads < 2 || backend.machine.opt_level == 0 || !MayComeApart(module))
    return std::nullopt;
  return Compile(session, module, backend, /*optimize=*/true);
}

}  // namespace kiln
