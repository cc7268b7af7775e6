#include "server/compiler/runtime/code_generator.h"

namespace kiln {

void CodeGenerator::SetUp() {
  if (passes_ != nullptr) return;
  passes_ = std::make_unique<llvm::legacy::PassManager>();
  machine_.addPassesToEmitFile(*passes_, stream_, nullptr, output_);
}

std::string CodeGenerator::Run(llvm::Module& module) {
  SetUp();
  passes_->run(module);
  // Destroy the passes now: some keep references to the module, and one flushes its output only
  // when it is destroyed.
  passes_.reset();
  // NVPTX keeps a counter for call sequences, and ELF targets keep one for explicitly named
  // sections.
  has_changed_machine_ =
      machine_.getTargetTriple().isNVPTX() ||
      llvm::any_of(module.global_objects(), [](const llvm::GlobalObject& object) {
        const auto* variable = llvm::dyn_cast<llvm::GlobalVariable>(&object);
        return object.hasSection() || (variable != nullptr && variable->hasImplicitSection());
      });
  return std::string(text_);
}

}  // namespace kiln
