#include "tests/executor/fragments.h"

#include "llvm/ADT/StringExtras.h"

namespace kiln::executor {

Layout Transposed(const Layout& layout) {
  return [=](unsigned lane, unsigned element) {
    const auto [row, column] = layout(lane, element);
    return Cell(column, row);
  };
}

Matrix Transposed(const Matrix& matrix) {
  Matrix result;
  for (const auto& [cell, number] : matrix) result[{cell.second, cell.first}] = number;
  return result;
}

std::array<unsigned, 3> ParseShape(llvm::StringRef text) {
  std::array<unsigned, 3> shape = {};
  for (unsigned& size : shape) {
    text = text.drop_while(llvm::isAlpha);
    (void)text.consumeInteger(10, size);
  }
  return shape;
}

void RequireWholeWave(const Call& call) {
  if (call.lanes.size() != call.block.wave_size) Fail("a matrix instruction needs the whole wave");
}

Matrix Gather(const Call& call, const Fragment& fragment) {
  Matrix matrix;
  for (const Call::Lane& lane : call.lanes) {
    const Arguments registers =
        Arguments(lane.arguments).slice(fragment.first_argument, fragment.arguments);
    for (const auto [index, code] : llvm::enumerate(Unpack(call, registers, fragment.format.bits)))
      matrix[fragment.layout(lane.number, index)] = fragment.format.Read(code);
  }
  return matrix;
}

Matrix Spread(const Matrix& stored, llvm::function_ref<unsigned(Cell)> position) {
  Matrix whole;
  for (const auto& [cell, number] : stored) {
    const auto [row, column] = cell;
    if (column % 2 == 1 && position(cell) == position({row, column - 1}))
      Fail("two elements of a sparse matrix have the same position");
    for (unsigned place = 0; place < 4; ++place)
      whole[{row, column / 2 * 4 + place}] += place == position(cell) ? number : 0;
  }
  return whole;
}

bool MultiplyAdd(Call& call, unsigned depth, const Matrix& a, const Matrix& b, const Fragment& c) {
  const Matrix addend = Gather(call, c);
  // Searching the maps for every product would take most of a case's time.
  const auto rows_of = [&](const Matrix& matrix) {
    std::vector<std::vector<double>> rows(matrix.rbegin()->first.first + 1);
    for (unsigned row = 0; row < rows.size(); ++row) {
      for (unsigned k = 0; k < depth; ++k) rows[row].push_back(matrix.at({row, k}));
    }
    return rows;
  };
  const std::vector<std::vector<double>> rows = rows_of(a);
  const std::vector<std::vector<double>> columns = rows_of(Transposed(b));
  return call.ForEach([&](const Call::Lane& lane) {
    return Pack(call, c.format.bits, [&](unsigned index) {
      const auto [row, column] = c.layout(lane.number, index);
      double sum = addend.at({row, column});
      for (const auto [x, y] : llvm::zip(rows.at(row), columns.at(column))) sum += x * y;
      return c.format.Write(sum);
    });
  });
}

}  // namespace kiln::executor
