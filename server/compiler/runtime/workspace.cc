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
  // LLVM has only a global option for this, which it reads as it makes the machine.
  static std::mutex turn;
  static auto* const short_pointers =
      static_cast<llvm::cl::opt<bool>*>(llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]);
  const std::lock_guard lock(turn);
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

Workspace::~Workspace() { Tidy(); }

void Workspace::Tidy() {
  // Later objects refer to earlier ones, as a module does to its context.
  while (!kept_.empty()) kept_.pop_back();
  if (context_bytes_ > kMaxContextBytes) context_.reset();
  if (idle_machines_.size() > kMaxIdleMachines) idle_machines_.clear();
  for (auto& [key, machine] : used_machines_) {
    if (machine.generator == nullptr) continue;
    machine.generator.reset();
    // An NVPTX machine numbers call sequences across all the modules that it compiles.
    if (machine.target->getTargetTriple().isNVPTX()) machine.target = MakeMachine(key.first);
    machine.generator = std::make_unique<CodeGenerator>(*machine.target);
  }
  idle_machines_.merge(used_machines_);
}

void Workspace::Abandon() {
  llvm::BuryPointer(new auto(std::exchange(kept_, {})));
  llvm::BuryPointer(new auto(std::exchange(used_machines_, {})));
  llvm::BuryPointer(std::move(context_));
}

void Workspace::Prepare() {
  Tidy();
  libraries_.Refresh();
  for (auto& [key, machine] : idle_machines_) {
    if (machine.generator != nullptr) machine.generator->SetUp();
  }
  if (context_ != nullptr) return;
  TakeContext(/*bare=*/false);
  for (const char* name : {"gpu", "llvm", "nvvm", "rocdl"}) context_->getOrLoadDialect(name);
}

mlir::MLIRContext& Workspace::TakeContext(bool bare) {
  if (bare) return *Keep(MakeContext());
  if (context_ == nullptr) {
    context_ = MakeContext();
    context_bytes_ = 0;
  }
  return *context_;
}

void Workspace::WillParse(llvm::StringRef source) {
  // Bytecode spells these out too. Any struct that is not plainly a literal one counts.
  bool names_something = source.contains("resource");
  for (llvm::StringRef rest = source; !rest.empty() && !names_something;) {
    rest = rest.split("struct").second;
    names_something = !rest.empty() && !rest.starts_with("<(") && !rest.starts_with("<packed (");
  }
  context_bytes_ += names_something ? kMaxContextBytes + 1 : source.size();
}

Workspace::Machine& Workspace::TakeMachine(const MachineSpec& spec, bool for_generator) {
  if (auto idle = idle_machines_.extract({spec, for_generator})) {
    return used_machines_.insert(std::move(idle))->second;
  }
  Machine machine = {MakeMachine(spec)};
  if (for_generator) machine.generator = std::make_unique<CodeGenerator>(*machine.target);
  return used_machines_.emplace(std::pair(spec, for_generator), std::move(machine))->second;
}

llvm::TargetMachine& Workspace::NewMachine(const MachineSpec& spec) {
  return *TakeMachine(spec, /*for_generator=*/false).target;
}

CodeGenerator& Workspace::NewGenerator(const MachineSpec& spec) {
  return *TakeMachine(spec, /*for_generator=*/true).generator;
}

}  // namespace kiln
