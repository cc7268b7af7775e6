// What both vendors' matrix instructions share: each lane holds a fragment of each matrix.
#ifndef KILN_TESTS_EXECUTOR_FRAGMENTS_H_
#define KILN_TESTS_EXECUTOR_FRAGMENTS_H_

#include <functional>

#include "tests/executor/number_formats.h"

namespace kiln::executor {

// A row and a column.
using Cell = std::pair<unsigned, unsigned>;
// Where an element of a lane's fragment lies in the matrix.
using Layout = std::function<Cell(unsigned lane, unsigned element)>;
using Matrix = std::map<Cell, double>;

// One operand of a multiplication: some of the call's arguments, read as elements of a format.
struct Fragment {
  size_t first_argument;
  size_t arguments;
  NumberFormat format;
  Layout layout;
};

Layout Transposed(const Layout& layout);
Matrix Transposed(const Matrix& matrix);

// The numbers in "m16n8k16" or "16x16x4f32".
std::array<unsigned, 3> ParseShape(llvm::StringRef text);

void RequireWholeWave(const Call& call);

// Puts a matrix together from the fragments of all the lanes.
Matrix Gather(const Call& call, const Fragment& fragment);

// A sparse matrix stores two of every four elements of a row. This gives the whole matrix, where
// `position` says which of its four places a stored element has.
Matrix Spread(const Matrix& stored, llvm::function_ref<unsigned(Cell)> position);

// Gives each lane its fragment of a * b + c. Returns true.
bool MultiplyAdd(Call& call, unsigned depth, const Matrix& a, const Matrix& b, const Fragment& c);

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_FRAGMENTS_H_
