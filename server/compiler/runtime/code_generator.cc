#include "server/compiler/runtime/code_generator.h"

namespace kiln {

void CodeGenerator::SetUp() {
  if (passes_ != nullptr) return;
  passes_ = std::make_unique<llvm::legacy::PassManager>();
  machine_.addPassesToEmitFile(*passes_, stream_, nullptr, llvm::CodeGenFileType::AssemblyFile);
}

std::string CodeGenerator::Run(llvm::Module& module) {
  SetUp();
  passes_->run(module);
  // Some passes refer to the module until they are destroyed, and one buffers the text.
  passes_.reset();
  return std::string(text_);
}

}  // namespace kiln
