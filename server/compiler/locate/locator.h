// Maps the diagnostics of LLVM and the assemblers back to the user's source.
//
// Translation drops MLIR's locations unless they become debug information, which is slow and could
// change the code. A unit is therefore first compiled without line tables. If a diagnostic can then
// be located only as far as its function, the unit is compiled again with them (see unit.cc).
#ifndef KILN_SERVER_COMPILER_LOCATE_LOCATOR_H_
#define KILN_SERVER_COMPILER_LOCATE_LOCATOR_H_

#include <string_view>

#include "llvm/IR/Instruction.h"
#include "llvm/IR/LLVMContext.h"
#include "mlir/IR/Operation.h"
#include "mlir/IR/SymbolTable.h"
#include "server/compiler/locate/listing.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

class Locator {
 public:
  explicit Locator(Session& session) : session_(session) {}

  // The unit's input. At most one of these is set.
  mlir::Operation* mlir_module = nullptr;
  const v1::File* llvm_input = nullptr;
  const v1::File* assembly_input = nullptr;

  // Returns the location of a function's or global's definition, or of the unit if it is not found.
  mlir::Location OfSymbol(llvm::StringRef name);

  mlir::Location Of(const llvm::Instruction& instruction);

  // Returns the location of an instruction that uses `global`, or of its declaration if there is
  // none.
  mlir::Location OfUse(const llvm::GlobalValue& global);

  // Return the source location of the assembly at `offset`, or at a line counted from 1. If the
  // assembly is itself the input, that is the line in the input.
  mlir::Location InAssembly(const Listing& assembly, size_t offset);
  mlir::Location InAssemblyLine(const Listing& assembly, size_t line);

  // Records which operation is at each source location of `module`, before lowering replaces the
  // operations.
  void RememberOperations(mlir::Operation* module);

  // Returns text such as "'arith.addf' on 'f32'", or an empty string unless exactly one operation
  // was recorded at `location`.
  std::string DescribeOperation(mlir::Location location) const;

  // Makes `context` report its diagnostics to the session. By default, an error would end the
  // process.
  void Listen(llvm::LLVMContext& context);

  // Whether line tables might have given some diagnostic a more precise location.
  bool needs_line_tables = false;
  // Whether LLVM has reported a whole function as being over one of the chip's limits.
  bool over_limit = false;

 private:
  mlir::Location At(llvm::StringRef file, unsigned line, unsigned column);
  mlir::Location InInput(size_t offset);
  void Report(const llvm::DiagnosticInfo& info);

  Session& session_;
  mlir::SymbolTableCollection tables_;
  int searches_ = 0;
  // The listing of `assembly_input`, built on first use.
  std::optional<Listing> input_listing_;

  struct SourceOperation {
    mlir::OperationName name;
    llvm::SmallVector<mlir::Type, 3> types;
    bool shares_location = false;
  };
  llvm::DenseMap<mlir::Attribute, SourceOperation> source_operations_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATOR_H_
