// What a Compiler keeps between tasks. Nothing in it can change a result: state
// that a task could leave marks on is built ahead and used once.
#ifndef KILN_SERVER_COMPILER_SUPPORT_WORKSPACE_H_
#define KILN_SERVER_COMPILER_SUPPORT_WORKSPACE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "llvm/Target/TargetMachine.h"
#include "mlir/IR/MLIRContext.h"
#include "server/compiler/support/library_slices.h"

namespace kiln {

struct MachineSpec {
  std::string triple;
  std::string chip;
  std::string features;
  int opt_level = 2;

  auto operator<=>(const MachineSpec&) const = default;
};

class Workspace {
 public:
  explicit Workspace(const task::DeviceLibraries& libraries);
  ~Workspace();

  void Prepare();

  // A new context, which lives until the next `Prepare` or `Tidy`. A `bare` one has
  // loaded no dialect, as mlir-opt's has not: what some passes do depends on that.
  mlir::MLIRContext& NewContext(bool bare);

  // A target machine that is the caller's until the next `Prepare` or `Tidy`.
  llvm::TargetMachine& NewMachine(const MachineSpec& spec);

  // Keeps `object` until the next `Prepare` or `Tidy`, when the reply has been sent.
  template <typename T>
  T& Keep(T object) {
    auto kept = std::make_shared<T>(std::move(object));
    kept_.push_back(kept);
    return *kept;
  }

  // Frees what the last task used.
  void Tidy();

  // Leaks it instead, for after a crash, when destructors cannot be trusted.
  void Abandon();

  LibrarySlices& libraries() { return libraries_; }

 private:
  using Machines = std::multimap<MachineSpec, std::unique_ptr<llvm::TargetMachine>>;

  LibrarySlices libraries_;
  std::unique_ptr<mlir::MLIRContext> next_context_;
  // The dialects that the last task's context ended with.
  std::vector<std::string> recent_dialects_;
  mlir::MLIRContext* last_context_ = nullptr;
  Machines idle_machines_;
  Machines used_machines_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_SUPPORT_WORKSPACE_H_
