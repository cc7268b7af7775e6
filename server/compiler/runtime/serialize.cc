#include "server/compiler/runtime/serialize.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "mlir/Bytecode/BytecodeWriter.h"

namespace kiln {

std::string ToBytecode(mlir::Operation* op, mlir::FallbackAsmResourceMap* resources) {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  mlir::BytecodeWriterConfig config;
  if (resources != nullptr) config.attachFallbackResourcePrinter(*resources);
  // Fails only when asked for an older version of the format.
  (void)mlir::writeBytecodeToFile(op, stream, config);
  return bytes;
}

std::string ToBitcode(const llvm::Module& module, bool for_reloading) {
  llvm::SmallVector<char, 0> bytes;
  llvm::BitcodeWriter writer(bytes);
  writer.writeModule(module, /*ShouldPreserveUseListOrder=*/for_reloading);
  if (!for_reloading) writer.writeSymtab();
  writer.writeStrtab();
  return {bytes.begin(), bytes.end()};
}

}  // namespace kiln
