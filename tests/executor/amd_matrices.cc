// AMD's matrix instructions, with the layouts of fragments that its manuals and its own emulator,
// rocjitsu, give.
#include "llvm/ADT/StringExtras.h"
#include "tests/executor/fragments.h"

namespace kiln::executor {
namespace {

using Words = llvm::ArrayRef<llvm::StringRef>;

// The layout of A, whose transpose is that of B. Each group of `size` lanes has one lane for each
// row. The groups take turns at runs of `run` elements along the row.
Layout InRuns(const Call& call, unsigned size, unsigned run) {
  const unsigned groups = call.block.wave_size / size;
  return [=](unsigned lane, unsigned i) {
    return Cell(lane % size, (i / run * groups + lane / size) * run + i % run);
  };
}

// The sums are laid out like B: a lane holds runs of `run` elements down one column.
Fragment Sums(const Call& call, size_t argument, llvm::StringRef format, unsigned size,
              unsigned run) {
  return {argument, 1, NumberFormat(call, format), Transposed(InRuns(call, size, run))};
}

// The forms with one block and a result of f32: "f32.16x16x16f16" or "f32.16x16x16.f16".
bool MultiplyDense(Call& call, Words words, bool wmma) {
  const auto [size, unused, depth] = ParseShape(words[1]);
  const bool is_single = call.site.getArgOperand(0)->getType()->getScalarType()->isFloatTy();
  const NumberFormat factor = NumberFormat(call, call.name.contains("bf16") ? "bf16"
                                                 : is_single                ? "f32"
                                                                            : "f16");
  // On gfx11, every group of lanes holds the whole of A and B.
  const Layout a = wmma ? Layout([=](unsigned lane, unsigned i) { return Cell(lane % size, i); })
                        : InRuns(call, size, depth * size / call.block.wave_size);
  return MultiplyAdd(call, depth, Gather(call, {0, 1, factor, a}),
                     Gather(call, {1, 1, factor, Transposed(a)}),
                     Sums(call, 2, words[0], size, wmma ? 1 : 4));
}

// "f32.16x16x32.f16" or "f32.16x16x64.fp8.bf8". The operands are A, B, C, the positions of A's
// elements, and two that pick one of the sets of positions in that word.
bool MultiplySparse(Call& call, Words words) {
  const auto [size, unused, depth] = ParseShape(words[1]);
  const NumberFormat a_format = NumberFormat(call, words[2]);
  const NumberFormat b_format = NumberFormat(call, words.back());
  const unsigned stored = depth / 2 * size / call.block.wave_size;
  const uint64_t set = call.Uniform(4) == 0 ? call.Uniform(5) % (16 / stored) : 0;
  const auto position = [&](Cell cell) -> unsigned {
    const auto [row, column] = cell;
    const uint64_t word = ToInteger(call.lane(column / stored * size + row).arguments[3]);
    return word >> 2 * (set * stored + column % stored) & 3;
  };
  const Layout b = Transposed(InRuns(call, size, 128 / b_format.bits));
  return MultiplyAdd(call, depth,
                     Spread(Gather(call, {0, 1, a_format, InRuns(call, size, stored)}), position),
                     Gather(call, {1, 1, b_format, b}), Sums(call, 2, words[0], size, 4));
}

// A factor of a scaled product, with rows along the depth. The instructions number its formats.
Matrix GatherScaled(const Call& call, size_t argument, uint64_t format_number, unsigned size,
                    llvm::function_ref<double(Cell)> scale) {
  const NumberFormat format =
      NumberFormat(call, std::array{"fp8", "bf8", "fp6", "bf6", "fp4"}.at(format_number));
  Matrix matrix =
      Gather(call, {argument, 1, format, InRuns(call, size, format.bits == 8 ? 16 : 32)});
  for (auto& [cell, number] : matrix) number *= scale(cell);
  return matrix;
}

// "scale.f32.16x16x128.f8f6f4". The operands are A, B, C, their formats, and for each of A and B
// the number of a byte and the word that has it. Each lane gives the scale of 32 elements of a row.
bool MultiplyScaledMfma(Call& call, Words words) {
  const auto [size, unused, depth] = ParseShape(words[2]);
  const auto factor = [&](size_t which) {
    return GatherScaled(call, which, call.Uniform(3 + which), size, [&](Cell cell) {
      const Values& operands = call.lane(cell.second / 32 * size + cell.first).arguments;
      return ReadScale(Unpack(call, operands[6 + 2 * which], 8)
                           .at(ToInteger(operands[5 + 2 * which]))
                           .getZExtValue());
    });
  };
  return MultiplyAdd(call, depth, factor(0), Transposed(factor(1)),
                     Sums(call, 2, words[1], size, 4));
}

// "scale.f32.16x16x128.f8f6f4", or "scale16" for a scale to every 16 elements in place of 32. The
// operands are a format and a fragment for A and B, C's sign and C, and then for each of A and B
// the half of the wave that has its scales, their format, and the scales. A lane has those of one
// row.
bool MultiplyScaledWmma(Call& call, Words words) {
  if (words[2] != "16x16x128" || call.Uniform(4) != 0) return false;
  const unsigned block = words[0] == "scale16" ? 16 : 32;
  const auto factor = [&](size_t which) {
    const size_t scales = 6 + 3 * which;
    const uint64_t half = call.Uniform(scales);
    const uint64_t scale_format = call.Uniform(scales + 1);
    if (scale_format == 1) Fail("the executor lacks scales in E5M3");
    return GatherScaled(call, 2 * which + 1, call.Uniform(2 * which), 16, [&](Cell cell) {
      const llvm::APInt code =
          Unpack(call, call.lane(16 * half + cell.first).arguments[scales + 2], 8)
              .at(cell.second / block);
      return scale_format == 0 ? ReadScale(code.getZExtValue())
                               : NumberFormat(call, "fp8").Read(code);
    });
  };
  return MultiplyAdd(call, 128, factor(0), Transposed(factor(1)), Sums(call, 5, words[1], 16, 8));
}

}  // namespace

bool CallAmdMatrix(Call& call) {
  llvm::StringRef name = call.name;
  if (!name.consume_front("llvm.amdgcn.")) return false;
  const auto [family, rest] = name.split('.');
  if (!llvm::is_contained({"mfma", "smfmac", "wmma"}, family)) return false;
  RequireWholeWave(call);
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(rest, words, ".");
  if (family == "smfmac") return MultiplySparse(call, words);
  if (!words[0].starts_with("scale")) return MultiplyDense(call, words, family == "wmma");
  return family == "mfma" ? MultiplyScaledMfma(call, words) : MultiplyScaledWmma(call, words);
}

}  // namespace kiln::executor
