// What a Compiler keeps between tasks. Nothing in it can change a result: whatever a task
// may have changed is thrown away, and a new one is built while the worker is idle.
#ifndef KILN_SERVER_COMPILER_RUNTIME_WORKSPACE_H_
#define KILN_SERVER_COMPILER_RUNTIME_WORKSPACE_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "llvm/Target/TargetMachine.h"
#include "mlir/IR/MLIRContext.h"
#include "server/compiler/runtime/code_generator.h"
#include "server/compiler/runtime/library_slices.h"
#include "server/compiler/runtime/user_libraries.h"
#include "server/compiler/runtime/warm_context.h"

namespace kiln {

struct MachineSpec {
  std::string triple;
  std::string chip;
  std::string features;
  int opt_level = 2;
  // On NVIDIA, whether pointers to shared, constant and local memory have 32 bits.
  bool short_pointers = false;

  std::string DataLayout() const {
    return llvm::Triple(triple).computeDataLayout(short_pointers ? "shortptr" : "");
  }

  auto operator<=>(const MachineSpec&) const = default;
};

class Workspace {
 public:
  explicit Workspace(const task::DeviceLibraries& libraries);
  ~Workspace();

  void Prepare();

  // Returns a context for one task. A `bare` context has no dialects loaded, like mlir-opt's. That
  // matters because the behavior of some passes depends on which dialects are loaded.
  mlir::MLIRContext& TakeContext(bool bare);

  // Counts the bytes that are parsed into the context. A context never frees what it has parsed, so
  // it is replaced once the count exceeds a limit.
  void WillParse(llvm::StringRef source) { context_bytes_ += source.size(); }

  // Returns a target machine that the caller may use until the next `Prepare` or
  // `ReleaseTaskState`.
  llvm::TargetMachine& NewMachine(const MachineSpec& spec);

  // Like `NewMachine`, but returns a code generator, which has its own target machine.
  CodeGenerator& NewGenerator(const MachineSpec& spec,
                              llvm::CodeGenFileType output = llvm::CodeGenFileType::AssemblyFile);

  // Keeps `object` alive until the next `Prepare` or `ReleaseTaskState`, so that freeing it does
  // not delay the task's reply.
  template <typename T>
  T& Keep(T object) {
    auto kept = std::make_shared<T>(std::move(object));
    kept_.push_back(kept);
    return *kept;
  }

  // Frees what the last task used.
  void ReleaseTaskState();

  // Leaks what the last task used. Call this after a crash, when destructors cannot be trusted.
  void Abandon();

  LibrarySlices& libraries() { return libraries_; }
  UserLibraries& user_libraries() { return user_libraries_; }

 private:
  struct Machine {
    std::unique_ptr<llvm::TargetMachine> target;
    // The machine's original options, which are restored after each task.
    llvm::TargetOptions options;
    // Null unless the machine belongs to a code generator.
    std::unique_ptr<CodeGenerator> generator;
  };
  // Keyed by the spec and by the output type of the machine's generator, which is `Null` if it has
  // no generator.
  using Machines = std::multimap<std::pair<MachineSpec, llvm::CodeGenFileType>, Machine>;

  Machine& TakeMachine(const MachineSpec& spec, llvm::CodeGenFileType output);

  LibrarySlices libraries_;
  UserLibraries user_libraries_;
  std::unique_ptr<WarmContext> context_;
  // The number of bytes that have been parsed into the context.
  size_t context_bytes_ = 0;
  Machines idle_machines_;
  Machines used_machines_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_WORKSPACE_H_
