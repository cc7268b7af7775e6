// Short ways to build the operations that several rewrites need.
#ifndef KILN_SERVER_COMPILER_IR_BUILDER_H_
#define KILN_SERVER_COMPILER_IR_BUILDER_H_

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "server/compiler/runtime/session.h"

namespace kiln {

using Builder = mlir::ImplicitLocOpBuilder;

// A constant of an integer or float type, or of a vector of them.
mlir::Value IntegerConstant(Builder& builder, mlir::Type type, int64_t value);
mlir::Value IntegerConstant(Builder& builder, mlir::Type type, const llvm::APInt& value);
mlir::Value FloatConstant(Builder& builder, mlir::Type type, const llvm::APFloat& value);
inline mlir::Value Int32(Builder& builder, int64_t value) {
  return IntegerConstant(builder, builder.getI32Type(), value);
}

// Returns `type` with its element type replaced. For a scalar type, returns `element`.
mlir::Type WithElement(mlir::Type type, mlir::Type element);

// Extends or truncates an integer or a float, or a vector of them, to `element`.
mlir::Value Resize(Builder& builder, mlir::Value value, mlir::Type element, bool is_signed = false);

// Calls an LLVM intrinsic by name. With this, a file need not include the headers of the vendors'
// dialects, which are slow to compile.
mlir::Value CallIntrinsic(Builder& builder, const llvm::Twine& name, mlir::Type result,
                          mlir::ValueRange operands);

// The thread's number in its block, as an index.
mlir::Value ThreadNumber(Builder& builder);

// Casts `value` to the type that lowering will give it, or back. Lowering later removes the cast.
mlir::Value CastAhead(Builder& builder, mlir::Value value, mlir::Type type);

// Builds a value of `type` by calling `scalar` on the elements of `operands`, which are all
// scalars or all vectors of one shape.
mlir::Value MapElements(Builder& builder, mlir::Type type, mlir::ValueRange operands,
                        llvm::function_ref<mlir::Value(mlir::ValueRange)> scalar);

// Builds an scf.if. Each function returns the results of its branch. `otherwise` may be null.
using Branch = llvm::function_ref<llvm::SmallVector<mlir::Value>()>;
mlir::ValueRange If(Builder& builder, mlir::Value condition, mlir::TypeRange types, Branch then,
                    Branch otherwise = nullptr);

// Changes the operand and result types of `op`, inserting conversions around it. `retype` maps each
// old type to the new one, and `convert` converts a value in either direction.
void ChangeTypes(mlir::Operation* op, llvm::function_ref<mlir::Type(mlir::Type)> retype,
                 llvm::function_ref<mlir::Value(Builder&, mlir::Value, mlir::Type)> convert);

// Like `ChangeTypes`, but changes only the width of the elements. Integers are treated as signed.
void ChangeWidths(mlir::Operation* op, llvm::function_ref<mlir::Type(mlir::Type)> new_element);

// Makes an element-wise operation work on one-dimensional vectors, inserting shape casts around it.
void Flatten(mlir::Operation* op);

// Replaces `op`, which has one result, with the value that `build` returns.
void Replace(mlir::Operation* op, llvm::function_ref<mlir::Value(Builder&)> build);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_IR_BUILDER_H_
