// The matrix instructions, with the layouts of fragments that the vendors' manuals give.
#include <bit>
#include <functional>

#include "llvm/ADT/StringExtras.h"
#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;
using Cell = std::pair<unsigned, unsigned>;
// The row and column of an element in a lane's fragment.
using Layout = std::function<Cell(unsigned lane, unsigned element)>;
using Matrix = std::map<Cell, double>;

// One operand of a multiplication: some of the call's arguments, read as elements of a type.
struct Fragment {
  size_t first_argument;
  size_t arguments;
  llvm::Type* element;
  Layout layout;
};

llvm::Type* ElementType(const Call& call, llvm::StringRef name) {
  llvm::LLVMContext& context = call.site.getContext();
  if (name == "f16") return llvm::Type::getHalfTy(context);
  if (name == "bf16") return llvm::Type::getBFloatTy(context);
  if (name == "f32" || name == "tf32") return llvm::Type::getFloatTy(context);
  if (name == "s8" || name == "s32") return llvm::Type::getIntNTy(context, name == "s8" ? 8 : 32);
  Fail("the executor lacks matrices of " + name);
}

Values Unpack(const Call& call, Arguments registers, llvm::Type* element) {
  Values elements;
  const unsigned width = element->getPrimitiveSizeInBits();
  for (Value value : registers) {
    const llvm::APInt bits = ToBits(value, call.block.layout);
    for (unsigned at = 0; at < bits.getBitWidth(); at += width) {
      elements.push_back(FromBits(element, bits.extractBits(width, at), call.block.layout));
    }
  }
  return elements;
}

// The call's result, made of the elements that `next` gives.
Value Pack(const Call& call, llvm::Type* element, llvm::function_ref<Value(unsigned)> next) {
  const uint64_t size = call.block.layout.getTypeStoreSize(element);
  std::vector<uint8_t> bytes(call.block.layout.getTypeStoreSize(call.type()));
  for (unsigned i = 0; i < bytes.size() / size; ++i)
    Encode(next(i), &bytes[i * size], call.block.layout);
  return Decode(call.type(), bytes.data(), call.block.layout);
}

Matrix Gather(const Call& call, const Fragment& fragment) {
  Matrix matrix;
  for (const Lane& lane : call.lanes) {
    const Arguments registers =
        Arguments(lane.arguments).slice(fragment.first_argument, fragment.arguments);
    for (const auto [index, value] : llvm::enumerate(Unpack(call, registers, fragment.element))) {
      matrix[fragment.layout(lane.number, index)] =
          fragment.element->isIntegerTy()
              ? static_cast<double>(value->getUniqueInteger().getSExtValue())
              : ToDouble(value);
    }
  }
  return matrix;
}

bool Multiply(Call& call, unsigned depth, const Fragment& a, const Fragment& b, const Fragment& c) {
  const Matrix left = Gather(call, a);
  const Matrix right = Gather(call, b);
  const Matrix addend = Gather(call, c);
  return call.ForEach([&](const Lane& lane) {
    return Pack(call, c.element, [&](unsigned index) {
      const auto [row, column] = c.layout(lane.number, index);
      double sum = addend.at({row, column});
      for (unsigned k = 0; k < depth; ++k) sum += left.at({row, k}) * right.at({k, column});
      return c.element->isIntegerTy() ? FromInteger(c.element, static_cast<int64_t>(sum))
                                      : FromDouble(c.element, sum);
    });
  });
}

Layout Transposed(const Layout& layout) {
  return [=](unsigned lane, unsigned element) {
    const auto [row, column] = layout(lane, element);
    return Cell(column, row);
  };
}

// The numbers in "m16n8k16" or "16x16x4f32".
std::array<unsigned, 3> ParseShape(llvm::StringRef text) {
  std::array<unsigned, 3> shape = {};
  for (unsigned& size : shape) {
    text = text.drop_while(llvm::isAlpha);
    (void)text.consumeInteger(10, size);
  }
  return shape;
}

// "mma.m16n8k16.row.col.f32.f32" multiplies halves into floats, and "...row.col.bf16" others.
struct NvidiaTypes {
  NvidiaTypes(const Call& call, llvm::StringRef name) {
    const bool halves = name == "f16" || name == "f32";
    input = ElementType(call, halves ? "f16" : name);
    sum = ElementType(call, halves ? name : input->isIntegerTy() ? "s32" : "f32");
  }
  llvm::Type* input;
  llvm::Type* sum;
};

bool MultiplySync(Call& call, llvm::ArrayRef<llvm::StringRef> words) {
  const unsigned depth = ParseShape(words[0])[2];
  const NvidiaTypes types(call, words.back());
  const unsigned per_word = 32 / types.input->getPrimitiveSizeInBits();
  const size_t b_words = depth / 4 / per_word;
  const Layout a = [=](unsigned lane, unsigned i) {
    const unsigned word = i / per_word;
    return Cell(lane / 4 + 8 * (word % 2), (lane % 4 + 4 * (word / 2)) * per_word + i % per_word);
  };
  const Layout b = [=](unsigned lane, unsigned i) {
    return Cell((lane % 4 + 4 * (i / per_word)) * per_word + i % per_word, lane / 4);
  };
  const Layout c = [](unsigned lane, unsigned i) {
    return Cell(lane / 4 + 8 * (i / 2), 2 * (lane % 4) + i % 2);
  };
  return Multiply(call, depth, {0, 2 * b_words, types.input, a},
                  {2 * b_words, b_words, types.input, b},
                  {3 * b_words, call.site.arg_size() - 3 * b_words, types.sum, c});
}

bool LoadMatrices(Call& call, bool transposed) {
  llvm::Type* half = llvm::Type::getInt16Ty(call.site.getContext());
  return call.ForEach([&](const Lane& lane) {
    return Pack(call, half, [&](unsigned i) {
      Cell cell(lane.number / 4, 2 * (lane.number % 4) + i % 2);
      if (transposed) std::swap(cell.first, cell.second);
      Value row = call.Load(llvm::FixedVectorType::get(half, 8),
                            call.lane(8 * (i / 2) + cell.first).arguments[0], 16);
      return row->getAggregateElement(cell.second);
    });
  });
}

// The manual leaves the layout of a WMMA fragment open. Here the elements are dealt out to
// the lanes in turn: those of A and B in the order of memory, and those of C by rows.
Layout Dealt(unsigned rows, unsigned columns, bool by_rows) {
  if (!by_rows) return Transposed(Dealt(columns, rows, true));
  return [=](unsigned lane, unsigned element) {
    const unsigned index = (32 * element + lane) % (rows * columns);
    return Cell(index / columns, index % columns);
  };
}

// "m16n16k16.mma.row.col.f32.f32" or "m16n16k16.load.a.row.stride.f16".
bool CallWmma(Call& call, llvm::ArrayRef<llvm::StringRef> words) {
  const auto [m, n, k] = ParseShape(words[0]);
  if (words[1] == "mma") {
    const NvidiaTypes types(call, words.back());
    const size_t c_words = call.type()->getStructNumElements();
    const size_t a_words =
        types.input->isHalfTy() ? 8 : m * k * types.input->getPrimitiveSizeInBits() / 1024;
    const size_t c_start = call.site.arg_size() - c_words;
    return Multiply(call, k, {0, a_words, types.input, Dealt(m, k, words[2] == "row")},
                    {a_words, c_start - a_words, types.input, Dealt(k, n, words[3] == "row")},
                    {c_start, c_words, types.sum, Dealt(m, n, true)});
  }
  const bool by_rows = words[3] == "row";
  const Layout layout = words[2] == "a"   ? Dealt(m, k, by_rows)
                        : words[2] == "b" ? Dealt(k, n, by_rows)
                                          : Dealt(m, n, true);
  llvm::Type* element = ElementType(call, words[5]);
  const uint64_t size = call.block.layout.getTypeStoreSize(element);
  return call.ForEach([&](const Lane& lane) -> Value {
    if (ToInteger(lane.arguments[0]) % 32 != 0) Fail("the matrix is under-aligned");
    const auto address = [&](unsigned index) {
      const auto [row, column] = layout(lane.number, index);
      const uint64_t stride = ToInteger(lane.arguments.back());
      return Advance(lane.arguments[0],
                     size * (by_rows ? row * stride + column : column * stride + row));
    };
    if (words[1] == "load")
      return Pack(call, element, [&](unsigned i) { return call.Load(element, address(i), size); });
    for (const auto [i, value] : llvm::enumerate(
             Unpack(call, Arguments(lane.arguments).drop_front().drop_back(), element))) {
      call.Store(value, address(i), size);
    }
    return nullptr;
  });
}

// The forms with one block and a result of f32: "f32.16x16x16f16" or "f32.16x16x16.f16".
bool MultiplyOnAmd(Call& call, llvm::ArrayRef<llvm::StringRef> words, bool wmma) {
  const auto [size, unused, depth] = ParseShape(words[1]);
  llvm::Type* input = call.name.contains("bf16")
                          ? ElementType(call, "bf16")
                          : call.site.getArgOperand(0)->getType()->getScalarType();
  const unsigned groups = call.block.wave_size / size;
  const Layout a = [=](unsigned lane, unsigned i) {
    return Cell(lane % size, wmma ? i : lane / size * (depth / groups) + i);
  };
  const Layout c = [=](unsigned lane, unsigned i) {
    return Cell(wmma ? i * groups + lane / size : (i / 4 * groups + lane / size) * 4 + i % 4,
                lane % size);
  };
  return Multiply(call, depth, {0, 1, input, a}, {1, 1, input, Transposed(a)},
                  {2, 1, ElementType(call, words[0]), c});
}

}  // namespace

bool CallMatrix(Call& call) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(call.name, words, ".");
  if (words.size() < 4 || !llvm::is_contained({"mma", "wmma", "mfma", "ldmatrix"}, words[2]))
    return false;
  if (call.lanes.size() != call.block.wave_size) Fail("a matrix instruction needs the whole wave");
  const auto rest = llvm::ArrayRef(words).drop_front(3);
  if (words[1] == "amdgcn") return MultiplyOnAmd(call, rest, words[2] == "wmma");
  if (words[2] == "ldmatrix") return LoadMatrices(call, llvm::is_contained(rest, "trans"));
  return words[2] == "mma" ? MultiplySync(call, rest) : CallWmma(call, rest);
}

}  // namespace kiln::executor
