#include "server/compiler/runtime/workspace.h"

#include <mutex>

#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/CommandLine.h"
#include "server/compiler/runtime/dialects.h"

namespace kiln {
namespace {

constexpr size_t kMaxIdleMachines = 16;
constexpr size_t kMaxContextBytes = size_t{1} << 20;

std::unique_ptr<llvm::TargetMachine> MakeMachine(const MachineSpec& spec) {
  const llvm::Triple triple(spec.triple);
  std::string error;
  // LLVM has only a global option for short pointers, which it reads while it creates the machine.
  static std::mutex option_mutex;
  static auto* const short_pointers =
      static_cast<llvm::cl::opt<bool>*>(llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]);
  const std::lock_guard lock(option_mutex);
  *short_pointers = spec.short_pointers;
  std::unique_ptr<llvm::TargetMachine> machine(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, spec.chip, spec.features, {}, {}));
  machine->setOptLevel(static_cast<llvm::CodeGenOptLevel>(spec.opt_level));
  return machine;
}

}  // namespace

Workspace::Workspace(const task::DeviceLibraries& libraries) : libraries_(libraries) {
  InitializeLlvm();
}

Workspace::~Workspace() { ReleaseTaskState(); }

void Workspace::ReleaseTaskState() {
  // Free in reverse order, because later objects refer to earlier ones, as a module does to its
  // context.
  while (!kept_.empty()) kept_.pop_back();
  if (context_ != nullptr && (context_bytes_ > kMaxContextBytes || !context_->IsPristine()))
    context_.reset();
  user_libraries_.Trim();
  if (idle_machines_.size() > kMaxIdleMachines) idle_machines_.clear();
  for (auto& [key, machine] : used_machines_) {
    // The optimizer does not modify its machine, except for the options that function attributes
    // can set.
    machine.target->Options = machine.options;
    if (machine.generator == nullptr) continue;
    const bool needs_new_target = machine.generator->has_changed_machine();
    machine.generator.reset();
    if (needs_new_target) machine.target = MakeMachine(key.first);
    machine.generator = std::make_unique<CodeGenerator>(*machine.target, key.second);
  }
  idle_machines_.merge(used_machines_);
}

void Workspace::Abandon() {
  llvm::BuryPointer(new auto(std::exchange(kept_, {})));
  llvm::BuryPointer(new auto(std::exchange(used_machines_, {})));
  llvm::BuryPointer(std::move(context_));
}

void Workspace::Prepare() {
  ReleaseTaskState();
  libraries_.Refresh();
  for (auto& [key, machine] : idle_machines_) {
    if (machine.generator != nullptr) machine.generator->SetUp();
  }
  TakeContext(/*bare=*/false);
}

mlir::MLIRContext& Workspace::TakeContext(bool bare) {
  if (bare) return *Keep(MakeContext());
  if (context_ == nullptr) {
    context_ = std::make_unique<WarmContext>();
    context_bytes_ = 0;
  }
  return context_->get();
}

Workspace::Machine& Workspace::TakeMachine(const MachineSpec& spec, llvm::CodeGenFileType output) {
  if (auto idle = idle_machines_.extract({spec, output})) {
    return used_machines_.insert(std::move(idle))->second;
  }
  Machine machine = {MakeMachine(spec)};
  machine.options = machine.target->Options;
  if (output != llvm::CodeGenFileType::Null)
    machine.generator = std::make_unique<CodeGenerator>(*machine.target, output);
  return used_machines_.emplace(std::pair(spec, output), std::move(machine))->second;
}

llvm::TargetMachine& Workspace::NewMachine(const MachineSpec& spec) {
  return *TakeMachine(spec, llvm::CodeGenFileType::Null).target;
}

CodeGenerator& Workspace::NewGenerator(const MachineSpec& spec, llvm::CodeGenFileType output) {
  return *TakeMachine(spec, output).generator;
}

}  // namespace kiln
