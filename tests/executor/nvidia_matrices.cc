// NVIDIA's matrix instructions, with the layouts of fragments that the PTX manual gives.
#include "llvm/ADT/StringExtras.h"
#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/fragments.h"
#include "tests/executor/tensor_map.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;
using Words = llvm::ArrayRef<llvm::StringRef>;

// The formats of an intrinsic's factors and sums, from the last word of its name. "f16" and "f32"
// name the sums of halves, and any other word names the factors.
std::pair<NumberFormat, NumberFormat> FormatsOf(const Call& call, llvm::StringRef word) {
  const bool halves = word == "f16" || word == "f32";
  return {NumberFormat(call, halves ? "f16" : word), NumberFormat(call, halves         ? word
                                                                        : word == "s8" ? "s32"
                                                                                       : "f32")};
}

// The layouts of `mma`. Four neighbouring lanes share a row of A and C, and a column of B.
Layout LayoutOfA(unsigned per_word) {
  return [=](unsigned lane, unsigned i) {
    const unsigned word = i / per_word;
    return Cell(lane / 4 + 8 * (word % 2), (lane % 4 + 4 * (word / 2)) * per_word + i % per_word);
  };
}

Layout LayoutOfB(unsigned per_word) {
  return [=](unsigned lane, unsigned i) {
    return Cell((lane % 4 + 4 * (i / per_word)) * per_word + i % per_word, lane / 4);
  };
}

// A warp's part of the sums of `wgmma` continues this pattern to the right.
Cell CellOfC(unsigned lane, unsigned i) {
  return {lane / 4 + 8 * (i / 2 % 2), 8 * (i / 4) + 2 * (lane % 4) + i % 2};
}

// "m16n8k16.row.col.f32.f32".
bool MultiplyDense(Call& call, Words words) {
  const unsigned depth = ParseShape(words[0])[2];
  const auto [factor, sum] = FormatsOf(call, words.back());
  const unsigned per_word = 32 / factor.bits;
  const size_t b_words = depth / 4 / per_word;
  return MultiplyAdd(call, depth, Gather(call, {0, 2 * b_words, factor, LayoutOfA(per_word)}),
                     Gather(call, {2 * b_words, b_words, factor, LayoutOfB(per_word)}),
                     {3 * b_words, call.site.arg_size() - 3 * b_words, sum, CellOfC});
}

// "m16n8k32.row.col.f32.f16.f16.f32". The operands are A, B, C and the positions of A's elements,
// and the text ends with a selector that says which lanes of every four hold those positions.
bool MultiplySparse(Call& call, Words words) {
  const unsigned depth = ParseShape(words[0])[2];
  const NumberFormat factor = NumberFormat(call, words[words.size() - 2]);
  if (factor.bits != 8 && factor.bits != 16) Fail("the executor lacks this sparse format");
  const unsigned per_word = 32 / factor.bits;
  const size_t words_each = depth / 4 / per_word;
  const unsigned holders = depth / 16;
  unsigned selector = 0;
  if (call.name.rsplit(',').second.rtrim(';').getAsInteger(0, selector) || selector >= 4 / holders)
    Fail("the sparsity selector is out of range");
  const auto position = [&](Cell cell) -> unsigned {
    const auto [row, column] = cell;
    // A word has 16 positions. For halves they are 8 from each of two rows, and else from one row.
    const unsigned holder = factor.bits == 16 ? column / 8 : row / 8 + 2 * (column / 16);
    const unsigned field = factor.bits == 16 ? column % 8 + 8 * (row / 8) : column % 16;
    const Lane& lane = call.lane(4 * (row % 8) + selector * holders + holder);
    return ToInteger(lane.arguments.back()) >> 2 * field & 3;
  };
  return MultiplyAdd(call, depth,
                     Spread(Gather(call, {0, words_each, factor, LayoutOfA(per_word)}), position),
                     Gather(call, {words_each, words_each, factor, LayoutOfB(per_word)}),
                     {2 * words_each, call.site.arg_size() - 2 * words_each - 1,
                      NumberFormat(call, words.back()), CellOfC});
}

// Reads a factor of `wgmma` from shared memory: `count` rows of A or columns of B from `first` on,
// as the rows of a matrix.
Matrix ReadTile(Call& call, const Accessor& by, uint64_t descriptor, const NumberFormat& format,
                bool transposed, unsigned first, unsigned count) {
  constexpr unsigned kSwizzleBytes = 128;
  if (descriptor >> 49 != 1 << 13) Fail("the executor has only tiles with a swizzle of 128 bytes");
  const auto field = [&](unsigned start) { return (descriptor >> start & 0x3FFF) * 16; };
  // The swizzle's pattern has eight rows. A tile that starts inside it would need a base offset.
  if (field(0) / kSwizzleBytes % 8 != 0) Fail("the tile is under-aligned");
  const unsigned size = format.bits / 8;
  Matrix matrix;
  for (unsigned i = 0; i < count; ++i) {
    for (unsigned k = 0; k < 32 / size; ++k) {
      const uint64_t row = transposed ? k : first + i;
      const uint64_t byte = uint64_t{transposed ? first + i : k} * size;
      // Eight rows lie together. The descriptor gives the steps to the next eight rows, and to the
      // next 128 bytes of the same rows.
      const uint64_t address = field(0) + row / 8 * field(32) + row % 8 * kSwizzleBytes +
                               byte / kSwizzleBytes * field(16) + byte % kSwizzleBytes;
      llvm::APInt code(format.bits, 0);
      llvm::LoadIntFromMemory(code,
                              call.block.memory.Access(Swizzle(address, kSwizzleBytes), size, size,
                                                       kSharedSpace, /*write=*/false, by),
                              size);
      matrix[{i, k}] = format.Read(code);
    }
  }
  return matrix;
}

// "m64n128k16.f32.f16.f16". Each of four warps computes 16 rows. The operands are the sums, the two
// descriptors, a factor each for C, A and B, and for halves whether A and B are transposed.
bool MultiplyAsWarpgroup(Call& call, Words words) {
  const unsigned wave = call.accessor.agent;
  if (call.block.thread_count() < (wave / 4 + 1) * 128) Fail("wgmma needs a whole warpgroup");
  const auto [rows, columns, depth] = ParseShape(words[0]);
  const size_t sums = call.type()->getStructNumElements();
  for (const size_t factor : {sums + 2, sums + 3, sums + 4}) {
    if (call.Uniform(factor) != 1) Fail("the executor lacks wgmma that scales its operands");
  }
  const Accessor transfer = call.block.ordering.StartTransfer(wave);
  call.block.ordering.Count(Counter::kWarpgroupProducts, wave, transfer);
  const auto read = [&](size_t which, unsigned first, unsigned count) {
    const bool transposed = call.site.arg_size() > sums + 5 && call.Uniform(sums + 5 + which) != 0;
    return ReadTile(call, transfer, call.Uniform(sums + which),
                    NumberFormat(call, words[2 + which]), transposed, first, count);
  };
  return MultiplyAdd(call, depth, read(0, wave % 4 * (rows / 4), rows / 4),
                     Transposed(read(1, 0, columns)),
                     {0, sums, NumberFormat(call, words[1]), CellOfC});
}

bool OrderWarpgroupProducts(Call& call, llvm::StringRef name) {
  const unsigned wave = call.accessor.agent;
  if (name == "commit_group") call.block.ordering.CloseGroup(Counter::kWarpgroupProducts, wave);
  if (name == "wait_group")
    call.block.ordering.WaitForGroups(Counter::kWarpgroupProducts, wave, wave, call.Uniform(0));
  return name == "fence" || name.ends_with("_group");
}

bool LoadMatrices(Call& call, bool transposed) {
  llvm::Type* row_type = llvm::Type::getInt128Ty(call.site.getContext());
  return call.ForEach([&](const Lane& lane) {
    return Pack(call, 16, [&](unsigned i) {
      Cell cell(lane.number / 4, 2 * (lane.number % 4) + i % 2);
      if (transposed) std::swap(cell.first, cell.second);
      Value row = call.Load(row_type, call.lane(8 * (i / 2) + cell.first).arguments[0], 16);
      return row->getUniqueInteger().extractBits(16, 16 * cell.second);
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
bool CallWmma(Call& call, Words words) {
  const auto [m, n, k] = ParseShape(words[0]);
  if (words[1] == "mma") {
    const auto [factor, sum] = FormatsOf(call, words.back());
    const size_t c_words = call.type()->getStructNumElements();
    const size_t a_words =
        factor.semantics == &llvm::APFloat::IEEEhalf() ? 8 : m * k * factor.bits / 1024;
    const size_t c_start = call.site.arg_size() - c_words;
    return MultiplyAdd(
        call, k, Gather(call, {0, a_words, factor, Dealt(m, k, words[2] == "row")}),
        Gather(call, {a_words, c_start - a_words, factor, Dealt(k, n, words[3] == "row")}),
        {c_start, c_words, sum, Dealt(m, n, true)});
  }
  const bool by_rows = words[3] == "row";
  const Layout layout = words[2] == "a"   ? Dealt(m, k, by_rows)
                        : words[2] == "b" ? Dealt(k, n, by_rows)
                                          : Dealt(m, n, true);
  const unsigned bits = NumberFormat(call, words[5]).bits;
  llvm::Type* element = llvm::Type::getIntNTy(call.site.getContext(), bits);
  const uint64_t size = bits / 8;
  return call.ForEach([&](const Lane& lane) -> Value {
    if (ToInteger(lane.arguments[0]) % 32 != 0) Fail("the matrix is under-aligned");
    const auto address = [&](unsigned index) {
      const auto [row, column] = layout(lane.number, index);
      const uint64_t stride = ToInteger(lane.arguments.back());
      return Advance(lane.arguments[0],
                     size * (by_rows ? row * stride + column : column * stride + row));
    };
    if (words[1] == "load") {
      return Pack(call, bits, [&](unsigned i) {
        return call.Load(element, address(i), size)->getUniqueInteger();
      });
    }
    for (const auto [i, code] :
         llvm::enumerate(Unpack(call, Arguments(lane.arguments).drop_front().drop_back(), bits))) {
      call.Store(llvm::ConstantInt::get(element, code), address(i), size);
    }
    return nullptr;
  });
}

}  // namespace

bool CallNvidiaMatrix(Call& call) {
  // The words of the name that follow `prefix`, if the name or the inline assembly has it.
  llvm::SmallVector<llvm::StringRef> words;
  const auto has = [&](llvm::StringRef prefix) {
    if (!call.name.contains(prefix)) return false;
    RequireWholeWave(call);
    llvm::SplitString(call.name.split(prefix).second.split(' ').first, words, ".");
    return true;
  };
  if (has("llvm.nvvm.mma.")) return MultiplyDense(call, words);
  if (has("mma.sp.sync.aligned.")) return MultiplySparse(call, words);
  if (has("wgmma.mma_async.sync.aligned.")) return MultiplyAsWarpgroup(call, words);
  if (has("llvm.nvvm.wgmma.")) return OrderWarpgroupProducts(call, words[0]);
  if (has("llvm.nvvm.ldmatrix.")) return LoadMatrices(call, llvm::is_contained(words, "trans"));
  return has("llvm.nvvm.wmma.") && CallWmma(call, words);
}

}  // namespace kiln::executor
