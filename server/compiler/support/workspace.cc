#include "server/compiler/support/workspace.h"

#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/BuryPointer.h"
#include "server/compiler/support/dialects.h"

namespace kiln {
namespace {

constexpr size_t kMaxIdleMachines = 16;

std::unique_ptr<llvm::TargetMachine> MakeMachine(const MachineSpec& spec) {
  const llvm::Triple triple(spec.triple);
  std::string error;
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

Workspace::~Workspace() { Tidy(); }

void Workspace::Tidy() {
  if (last_context_ != nullptr) {
    recent_dialects_.clear();
    for (mlir::Dialect* dialect : last_context_->getLoadedDialects()) {
      recent_dialects_.push_back(dialect->getNamespace().str());
    }
  }
  last_context_ = nullptr;
  // Later objects refer to earlier ones, as a module does to its context.
  while (!kept_.empty()) kept_.pop_back();
  if (idle_machines_.size() > kMaxIdleMachines) idle_machines_.clear();
  for (auto& [spec, machine] : used_machines_) {
    // An NVPTX machine numbers call sequences across all the modules that it sees.
    if (machine->getTargetTriple().isNVPTX()) machine = MakeMachine(spec);
  }
  idle_machines_.merge(used_machines_);
}

void Workspace::Abandon() {
  llvm::BuryPointer(new auto(std::exchange(kept_, {})));
  llvm::BuryPointer(new auto(std::exchange(used_machines_, {})));
  last_context_ = nullptr;
}

void Workspace::Prepare() {
  Tidy();
  libraries_.Refresh();
  if (next_context_ != nullptr) return;
  next_context_ = MakeContext();
  for (const std::string& name : recent_dialects_) next_context_->getOrLoadDialect(name);
}

mlir::MLIRContext& Workspace::NewContext(bool bare) {
  last_context_ =
      Keep(bare || next_context_ == nullptr ? MakeContext() : std::move(next_context_)).get();
  return *last_context_;
}

llvm::TargetMachine& Workspace::NewMachine(const MachineSpec& spec) {
  if (auto idle = idle_machines_.extract(spec)) {
    return *used_machines_.insert(std::move(idle))->second;
  }
  return *used_machines_.emplace(spec, MakeMachine(spec))->second;
}

}  // namespace kiln
