// Converts between f32 and the formats for which a chip may have no instruction, with arithmetic on
// their bits. Each function takes a scalar or a vector.
#ifndef KILN_SERVER_COMPILER_LOWER_FLOAT_BITS_H_
#define KILN_SERVER_COMPILER_LOWER_FLOAT_BITS_H_

#include "server/compiler/ir/builder.h"

namespace kiln {

// From a float of 4 or 6 bits to f32.
mlir::Value WidenNarrowFloat(Builder& builder, mlir::Value narrow);

// From f32 to such a `type`, with ties rounded to even. These formats have no infinity, so what is
// too large becomes the largest number.
mlir::Value RoundToNarrowFloat(Builder& builder, mlir::Value wide, mlir::Type type);

// Whether the elements are f8E8M0FNU, which is the exponent of an f32 with no sign or mantissa.
bool IsScale(mlir::Type type);

// The power of two that a scale stands for, as f32. Of any other float, only the exponent counts.
mlir::Value WidenScale(Builder& builder, mlir::Value scale);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOWER_FLOAT_BITS_H_
