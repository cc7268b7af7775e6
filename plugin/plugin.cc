// The pass kiln-module-to-binary, for mlir-opt --load-pass-plugin.
//
// It sends only copies of the gpu.modules, and replaces each module with the gpu.binary that comes
// back. Host code is neither sent nor changed, so it can be in any dialect, and editing it does not
// cause a cache miss.
#include <dlfcn.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/request_files.h"
#include "client/upstream_options.h"
#include "common/version.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace kiln {
namespace {

using mlir::gpu::BinaryOp;
using mlir::gpu::GPUModuleOp;

// Returns PREFIX/bin/kilnd, given that the plugin is PREFIX/lib/libKilnPlugin.so. If the plugin was
// moved, returns an empty path, which selects the default daemon.
std::filesystem::path InstalledDaemon() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&InstalledDaemon), &self) == 0) return {};
  std::error_code ignored;
  const std::filesystem::path lib = canonical(std::filesystem::path(self.dli_fname), ignored);
  return canonical(lib.parent_path().parent_path() / "bin/kilnd", ignored);
}

template <typename Op>
std::vector<Op> Collect(mlir::Operation* root) {
  std::vector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) {
    if (op == root) return mlir::WalkResult::advance();
    found.push_back(op);
    return mlir::WalkResult::skip();
  });
  return found;
}

// Each copy is wrapped in a separate builtin.module, because gpu.modules from different scopes can
// have the same name.
mlir::FailureOr<std::string> Serialize(mlir::Location location,
                                       const std::vector<GPUModuleOp>& modules) {
  mlir::OwningOpRef<mlir::ModuleOp> all = mlir::ModuleOp::create(location);
  for (GPUModuleOp module : modules) {
    mlir::ModuleOp scope = mlir::ModuleOp::create(module.getLoc());
    // Copy the nearest enclosing data layout, which also applies inside the gpu.module.
    constexpr llvm::StringLiteral kLayout = "dlti.dl_spec";
    mlir::Operation* outer = module->getParentOp();
    while (outer != nullptr && !outer->hasAttr(kLayout)) outer = outer->getParentOp();
    if (outer != nullptr) scope->setAttr(kLayout, outer->getAttr(kLayout));
    scope.push_back(module->clone());
    all->push_back(scope);
  }
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (mlir::failed(mlir::writeBytecodeToFile(*all, stream))) return mlir::failure();
  return bytes;
}

void Emit(const std::vector<v1::Diagnostic>& diagnostics, mlir::Location fallback) {
  mlir::MLIRContext* context = fallback.getContext();
  std::optional<mlir::InFlightDiagnostic> open;
  for (const v1::Diagnostic& diagnostic : diagnostics) {
    const mlir::Location location =
        diagnostic.line() == 0 ? fallback
                               : mlir::FileLineColLoc::get(context, diagnostic.file(),
                                                           diagnostic.line(), diagnostic.column());
    if (diagnostic.severity() == v1::NOTE && open) {
      open->attachNote(location) << diagnostic.message();
      continue;
    }
    open.emplace(diagnostic.severity() == v1::ERROR     ? mlir::emitError(location)
                 : diagnostic.severity() == v1::WARNING ? mlir::emitWarning(location)
                                                        : mlir::emitRemark(location));
    *open << diagnostic.message();
    if (!diagnostic.target().empty()) *open << " [" << diagnostic.target() << "]";
  }
}

class ModuleToBinary : public mlir::PassWrapper<ModuleToBinary, mlir::OperationPass<>> {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ModuleToBinary)

  ModuleToBinary() = default;
  // MLIR copies the options' values itself.
  ModuleToBinary(const ModuleToBinary& other) : PassWrapper(other) {}

  llvm::StringRef getArgument() const override { return "kiln-module-to-binary"; }
  llvm::StringRef getDescription() const override {
    return "Compiles each gpu.module to a gpu.binary on a Kiln server";
  }
  void getDependentDialects(mlir::DialectRegistry& registry) const override {
    registry.insert<mlir::gpu::GPUDialect, mlir::LLVM::LLVMDialect>();
  }

  void runOnOperation() override {
    const std::vector<GPUModuleOp> modules = Collect<GPUModuleOp>(getOperation());
    if (modules.empty()) return markAllAnalysesPreserved();
    const mlir::Location location = getOperation()->getLoc();
    if (!toolkit_.empty()) mlir::emitWarning(location, kToolkitWarning);
    mlir::FailureOr<std::string> input = Serialize(location, modules);
    if (mlir::failed(input)) return signalPassFailure();

    const absl::StatusOr<Compilation> compilation = Compile(*std::move(input));
    if (!compilation.ok()) {
      mlir::emitError(location, "kiln: " + std::string(compilation.status().message()));
      return signalPassFailure();
    }
    Emit(compilation->diagnostics, location);
    if (!compilation->ok() || mlir::failed(Replace(modules, compilation->objects))) {
      signalPassFailure();
    }
  }

 private:
  absl::StatusOr<Compilation> Compile(std::string input) {
    v1::CompileRequest request;
    request.mutable_input()->set_name("<module>");
    request.mutable_input()->set_content(std::move(input));
    request.set_no_cache(no_cache_);
    request.mutable_options()->mutable_mlir()->set_bytecode(true);
    absl::Status status = ApplyUpstreamOptions(
        {.format = format_, .opts = opts_, .section = section_}, *request.mutable_options());
    for (const std::string& name : libraries_) status.Update(AddLibraryFile(name, {}, request));
    for (const std::string& name : policies_) status.Update(AddPolicyFile(name, request));
    if (!status.ok()) return status;

    ClientOptions options = ClientOptions::FromEnvironment();
    if (!server_.empty()) options.server = server_;
    options.daemon_program = InstalledDaemon();
    const absl::StatusOr<std::unique_ptr<Client>> client = Client::Create(options);
    if (!client.ok()) return client.status();
    return (*client)->Compile(std::move(request));
  }

  mlir::LogicalResult Replace(const std::vector<GPUModuleOp>& modules,
                              const std::vector<v1::Output>& outputs) {
    mlir::OwningOpRef<mlir::ModuleOp> result;
    std::vector<BinaryOp> binaries;
    if (outputs.size() == 1) {
      result = mlir::parseSourceString<mlir::ModuleOp>(outputs.front().data(), &getContext());
    }
    if (result) binaries = Collect<BinaryOp>(*result);
    if (binaries.size() != modules.size()) {
      return mlir::emitError(getOperation()->getLoc(),
                             "kiln: the server did not return a gpu.binary for each gpu.module");
    }
    for (const auto [module, binary] : llvm::zip(modules, binaries)) {
      binary->setLoc(module->getLoc());
      binary->moveBefore(module);
      module->erase();
    }
    return mlir::success();
  }

  using Help = llvm::cl::desc;
  Option<std::string> format_{*this, "format", Help("llvm, isa, bin or fatbin"),
                              llvm::cl::init(UpstreamOptions().format)};
  Option<std::string> opts_{*this, "opts", Help("Flags for NVIDIA's assembler")};
  ListOption<std::string> libraries_{*this, "l", Help("LLVM bitcode or IR to link")};
  Option<std::string> section_{*this, "section", Help("The host's ELF section for the objects")};
  Option<std::string> toolkit_{*this, "toolkit", Help("Ignored: the server's toolkit is used")};
  ListOption<std::string> policies_{*this, "policy", Help("Policy files to apply")};
  Option<std::string> server_{*this, "server", Help("The server, in place of KILN_SERVER")};
  Option<bool> no_cache_{*this, "no-cache", Help("Neither read nor write a cache")};
};

}  // namespace
}  // namespace kiln

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Kiln", kiln::kVersion,
          [] { mlir::PassRegistration<kiln::ModuleToBinary>(); }};
}
