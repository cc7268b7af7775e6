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

  // A context for one task. A `bare` one has loaded no dialect, as mlir-opt's has not:
  // what some passes do depends on that.
  mlir::MLIRContext& TakeContext(bool bare);

  // A context keeps all that is parsed into it, so it is replaced after a while.
  void WillParse(llvm::StringRef source) { context_bytes_ += source.size(); }

  // A target machine that is the caller's until the next `Prepare` or `Tidy`.
  llvm::TargetMachine& NewMachine(const MachineSpec& spec);

  // The same for a code generator, which has a machine of its own.
  CodeGenerator& NewGenerator(const MachineSpec& spec,
                              llvm::CodeGenFileType output = llvm::CodeGenFileType::AssemblyFile);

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
  UserLibraries& user_libraries() { return user_libraries_; }

 private:
  struct Machine {
    std::unique_ptr<llvm::TargetMachine> target;
    // As the machine was made.
    llvm::TargetOptions options;
    // Null unless the machine serves one.
    std::unique_ptr<CodeGenerator> generator;
  };
  // By the spec, and by what the machine's generator gives, which is `Null` if it has none.
  using Machines = std::multimap<std::pair<MachineSpec, llvm::CodeGenFileType>, Machine>;

  Machine& TakeMachine(const MachineSpec& spec, llvm::CodeGenFileType output);

  LibrarySlices libraries_;
  UserLibraries user_libraries_;
  std::unique_ptr<WarmContext> context_;
  // What has been parsed into it, all of which it holds on to.
  size_t context_bytes_ = 0;
  Machines idle_machines_;
  Machines used_machines_;
  std::vector<std::shared_ptr<void>> kept_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_WORKSPACE_H_
