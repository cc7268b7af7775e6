#include "server/compiler/backend/nvidia/matrices.h"

#include "llvm/Support/FormatVariadic.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "server/compiler/ir/builder.h"

namespace kiln {
namespace {

namespace gpu = mlir::gpu;
namespace LLVM = mlir::LLVM;
namespace vector = mlir::vector;
using Elementwise = gpu::MMAElementwiseOp;
using mlir::Type;
using mlir::Value;

// The registers in which a lane holds its share of a matrix, seen as one vector of elements.
class Fragment {
 public:
  explicit Fragment(gpu::MMAMatrixType matrix)
      : matrix_(matrix), lowered_(mlir::convertMMAToLLVMType(matrix)) {
    const auto record = llvm::dyn_cast<LLVM::LLVMStructType>(lowered_);
    registers_ = record ? llvm::to_vector(record.getBody()) : llvm::SmallVector<Type>{lowered_};
    Type element = matrix.getElementType();
    const unsigned bits = element.getIntOrFloatBitWidth();
    if (element.isInteger()) element = mlir::IntegerType::get(matrix.getContext(), bits);
    part_ = mlir::VectorType::get(std::max(32U / bits, 1U), element);
  }

  mlir::VectorType type() const {
    return mlir::VectorType::get(part_.getNumElements() * std::ssize(registers_),
                                 part_.getElementType());
  }

  Value Unpack(Builder& builder, Value matrix) const {
    const Value all = CastAhead(builder, matrix, lowered_);
    llvm::SmallVector<Value> elements;
    for (int64_t i = 0; i < std::ssize(registers_); ++i) {
      const Value word =
          registers_.front() == lowered_ ? all : LLVM::ExtractValueOp::create(builder, all, i);
      llvm::append_range(elements, vector::ToElementsOp::create(
                                       builder, LLVM::BitcastOp::create(builder, part_, word))
                                       .getResults());
    }
    return vector::FromElementsOp::create(builder, type(), elements);
  }

  Value Pack(Builder& builder, Value elements) const {
    const mlir::ValueRange scalars = vector::ToElementsOp::create(builder, elements).getResults();
    const int64_t count = part_.getNumElements();
    Value all = LLVM::PoisonOp::create(builder, lowered_);
    for (int64_t i = 0; i < std::ssize(registers_); ++i) {
      const Value part =
          vector::FromElementsOp::create(builder, part_, scalars.slice(i * count, count));
      const Value word = LLVM::BitcastOp::create(builder, registers_[i], part);
      all = registers_.front() == lowered_ ? word
                                           : LLVM::InsertValueOp::create(builder, all, word, i);
    }
    return CastAhead(builder, all, matrix_);
  }

 private:
  gpu::MMAMatrixType matrix_;
  Type lowered_;
  llvm::SmallVector<Type> registers_;
  mlir::VectorType part_;
};

struct Arithmetic {
  const char* name;
  size_t operands;
  bool on_floats;
};

Arithmetic ArithmeticOf(Elementwise kind) {
  static const std::map<Elementwise, Arithmetic> table = {
      {Elementwise::ADDF, {"arith.addf", 2, true}},
      {Elementwise::SUBF, {"arith.subf", 2, true}},
      {Elementwise::MULF, {"arith.mulf", 2, true}},
      {Elementwise::DIVF, {"arith.divf", 2, true}},
      {Elementwise::MAXF, {"arith.maximumf", 2, true}},
      {Elementwise::MINF, {"arith.minimumf", 2, true}},
      {Elementwise::NEGATEF, {"arith.negf", 1, true}},
      {Elementwise::EXTF, {"arith.extf", 1, true}},
      {Elementwise::ADDI, {"arith.addi", 2, false}},
      {Elementwise::SUBI, {"arith.subi", 2, false}},
      {Elementwise::MULI, {"arith.muli", 2, false}},
      {Elementwise::DIVS, {"arith.divsi", 2, false}},
      {Elementwise::DIVU, {"arith.divui", 2, false}},
      {Elementwise::NEGATES, {"arith.subi", 1, false}}};
  return table.at(kind);
}

LogicalResult CheckElementwise(gpu::SubgroupMmaElementwiseOp op) {
  const Arithmetic arithmetic = ArithmeticOf(op.getOpType());
  const gpu::MMAMatrixType result = op.getType();
  Type operand = result;
  if (op.getOpType() == Elementwise::EXTF) {
    if (!result.getElementType().isF32() || result.getOperand() != "COp")
      return op.emitOpError() << "can extend only a \"COp\" of f16 to f32";
    operand =
        gpu::MMAMatrixType::get(result.getShape(), mlir::Float16Type::get(op.getContext()), "COp");
  }
  if (arithmetic.on_floats == result.getElementType().isInteger()) {
    return op.emitOpError() << "cannot apply " << gpu::stringifyEnum(op.getOpType()) << " to "
                            << result.getElementType();
  }
  if (op.getArgs().size() == arithmetic.operands &&
      llvm::all_of(op.getArgs().getTypes(), [&](Type type) { return type == operand; }))
    return success();
  return op.emitOpError() << "with " << gpu::stringifyEnum(op.getOpType()) << " takes "
                          << arithmetic.operands << " operand(s) of " << operand;
}

LogicalResult CheckProduct(mlir::Operation* op) {
  const auto element = [](Value value) {
    const auto matrix = llvm::dyn_cast<gpu::MMAMatrixType>(value.getType());
    return matrix ? matrix.getElementType() : mlir::getElementTypeOrSelf(value);
  };
  const Type factor = element(op->getOperand(0));
  const Type sum = element(op->getOperand(2));
  const bool fits = factor.isInteger() ? sum.isInteger(32)
                    : factor.isF64()   ? sum.isF64()
                                       : sum.isF32() || (factor.isF16() && sum.isF16());
  if (fits && factor == element(op->getOperand(1)) &&
      op->getOperand(2).getType() == op->getResult(0).getType())
    return success();
  return op->emitOpError() << "cannot sum products of " << factor << " in " << sum
                           << " on NVIDIA's tensor cores";
}

Value ExpandElementwise(Builder& builder, gpu::SubgroupMmaElementwiseOp op) {
  const Fragment result(op.getType());
  llvm::SmallVector<Value> operands;
  if (op.getOpType() == Elementwise::NEGATES)
    operands.push_back(IntegerConstant(builder, result.type(), 0));
  for (const Value matrix : op.getArgs()) {
    operands.push_back(
        Fragment(llvm::cast<gpu::MMAMatrixType>(matrix.getType())).Unpack(builder, matrix));
  }
  mlir::OperationState state(op.getLoc(), ArithmeticOf(op.getOpType()).name, operands,
                             result.type());
  return result.Pack(builder, static_cast<mlir::OpBuilder&>(builder).create(state)->getResult(0));
}

Value ExpandConstant(Builder& builder, gpu::SubgroupMmaConstantMatrixOp op) {
  const Fragment result(op.getType());
  const Value scalar = CastAhead(builder, op.getValue(), result.type().getElementType());
  return result.Pack(builder, vector::BroadcastOp::create(builder, result.type(), scalar));
}

Value MultiplyBf16(Builder& builder, mlir::nvgpu::MmaSyncOp op) {
  llvm::SmallVector<Value> operands;
  for (const mlir::TypedValue<mlir::VectorType> matrix : {op.getMatrixA(), op.getMatrixB()}) {
    for (int64_t row = 0; row < matrix.getType().getDimSize(0); ++row) {
      operands.push_back(LLVM::BitcastOp::create(builder, builder.getI32Type(),
                                                 vector::ExtractOp::create(builder, matrix, row)));
    }
  }
  const mlir::ValueRange addend =
      vector::ToElementsOp::create(builder, op.getMatrixC()).getResults();
  llvm::append_range(operands, addend);
  const auto [m, n, k] = op.getMmaShapeAsArray();
  const Value sums = CallIntrinsic(
      builder, llvm::formatv("llvm.nvvm.mma.m{0}n{1}k{2}.row.col.bf16", m, n, k),
      LLVM::LLVMStructType::getLiteral(op.getContext(), llvm::to_vector(addend.getTypes())),
      operands);
  llvm::SmallVector<Value> elements;
  for (int64_t i = 0; i < std::ssize(addend); ++i)
    elements.push_back(LLVM::ExtractValueOp::create(builder, sums, i));
  return vector::FromElementsOp::create(builder, op.getType(), elements);
}

bool IsBf16Product(mlir::nvgpu::MmaSyncOp op) {
  const auto [m, n, k] = op.getMmaShapeAsArray();
  return op.getMatrixA().getType().getElementType().isBF16() && m == 16 && n == 8 &&
         (k == 8 || k == 16);
}

}  // namespace

bool IsWmmaMatrix(gpu::MMAMatrixType matrix) {
  using Shape = std::array<int64_t, 3>;
  const Type element = matrix.getElementType();
  const bool is_sum = matrix.getOperand() == "COp";
  std::vector<Shape> shapes = {{16, 16, 16}, {32, 8, 16}, {8, 32, 16}};
  if (element.isF64()) shapes = {{8, 8, 4}};
  if (element.isF32() && !is_sum) shapes = {{16, 16, 8}};
  if (element.isInteger() && element.isInteger(32) != is_sum) return false;
  return llvm::any_of(shapes, [&](const Shape& shape) {
    const auto [m, n, k] = shape;
    return matrix.getShape()[0] == (matrix.getOperand() == "BOp" ? k : m) &&
           matrix.getShape()[1] == (matrix.getOperand() == "AOp" ? k : n);
  });
}

LogicalResult CheckMatrixOperation(mlir::Operation* op) {
  if (auto elementwise = llvm::dyn_cast<gpu::SubgroupMmaElementwiseOp>(op))
    return CheckElementwise(elementwise);
  if (llvm::isa<gpu::SubgroupMmaComputeOp, mlir::nvgpu::MmaSyncOp, mlir::nvgpu::MmaSparseSyncOp>(
          op))
    return CheckProduct(op);
  auto load = llvm::dyn_cast<mlir::nvgpu::LdMatrixOp>(op);
  if (!load || 32 % load.getType().getElementTypeBitWidth() == 0) return success();
  return op->emitOpError() << "cannot fill registers of 32 bits with "
                           << load.getType().getElementType();
}

void ExpandMatrixOperations(gpu::GPUModuleOp module) {
  module.walk([](mlir::Operation* op) {
    if (auto elementwise = llvm::dyn_cast<gpu::SubgroupMmaElementwiseOp>(op)) {
      Replace(op, [&](Builder& builder) { return ExpandElementwise(builder, elementwise); });
    } else if (auto constant = llvm::dyn_cast<gpu::SubgroupMmaConstantMatrixOp>(op)) {
      Replace(op, [&](Builder& builder) { return ExpandConstant(builder, constant); });
    } else if (auto product = llvm::dyn_cast<mlir::nvgpu::MmaSyncOp>(op);
               product && IsBf16Product(product)) {
      Replace(op, [&](Builder& builder) { return MultiplyBf16(builder, product); });
    }
  });
}

}  // namespace kiln
