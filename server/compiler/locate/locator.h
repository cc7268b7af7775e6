// Finds the user's source for what LLVM and the assemblers complain of.
//
// Translation drops MLIR's locations unless they become debug information, which
// is slow and could change the code. So a unit is compiled without, and if that
// leaves a diagnostic at no more than its function, again with it (see unit.cc).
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

  // What the unit is made from. At most one of them is set.
  mlir::Operation* mlir_module = nullptr;
  const v1::File* llvm_input = nullptr;
  const v1::File* assembly_input = nullptr;

  // The definition of a function or global, else the unit.
  mlir::Location OfSymbol(llvm::StringRef name);

  mlir::Location Of(const llvm::Instruction& instruction);

  // An instruction that uses `global`, else its declaration.
  mlir::Location OfUse(const llvm::GlobalValue& global);

  // The source of the text at `offset`, or of a line, counted from 1. If the assembly is the
  // input, that is the line itself.
  mlir::Location InAssembly(const Listing& assembly, size_t offset);
  mlir::Location InAssemblyLine(const Listing& assembly, size_t line);

  // Notes what stands at each place of `module`, before lowering replaces it.
  void RememberOperations(mlir::Operation* module);

  // "'arith.addf' on 'f32'", or empty unless exactly one operation was noted there.
  std::string DescribeOperation(mlir::Location location) const;

  // Has `context` report to the session; by default it would end the process.
  void Listen(llvm::LLVMContext& context);

  // Whether line tables might have given a better place for some diagnostic.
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
  // Of `assembly_input`, once it is needed.
  std::optional<Listing> input_listing_;

  struct Written {
    mlir::OperationName name;
    llvm::SmallVector<mlir::Type, 3> types;
    bool shares_place = false;
  };
  llvm::DenseMap<mlir::Attribute, Written> written_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LOCATOR_H_
