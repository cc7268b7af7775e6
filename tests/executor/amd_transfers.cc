// AMD's instructions that move data into and out of shared memory for a whole wave. They follow
// LLVM's guide to the AMDGPU back end and AMD's own emulator, rocjitsu.
#include <cstring>

#include "tests/executor/fragments.h"
#include "tests/executor/tile_copy.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;
using llvm::APInt;

// Each lane reads from its own address, and the lanes write one after another. A lane's place has
// 4 or 16 bytes, and a byte or a half is extended with zeros.
bool GatherIntoShared(Call& call) {
  const uint64_t size = call.Uniform(2);
  const uint64_t offset = call.Uniform(3);
  const uint64_t step = size <= 4 ? 4 : 16;
  // The address in shared memory is in a scalar register.
  (void)call.Uniform(1);
  Memory& memory = call.block.memory;
  for (const Lane& lane : call.lanes) {
    const uint64_t written = std::max<uint64_t>(size, 4);
    uint8_t* to = memory.Access(Advance(lane.arguments[1], offset + step * lane.number), written, 4,
                                /*write=*/true, call.accessor);
    std::memset(to, 0, written);
    std::memcpy(to,
                memory.Access(Advance(lane.arguments[0], offset), size, std::min<uint64_t>(size, 4),
                              /*write=*/false, call.accessor),
                size);
  }
  return true;
}

// "16.b64": the bits of an element, and of what a lane reads. Every 16 lanes together read a matrix
// of 16 columns, row by row, and each lane gets one column.
bool LoadTransposed(Call& call, llvm::StringRef name) {
  RequireWholeWave(call);
  unsigned bits = 0;
  (void)name.consumeInteger(10, bits);
  const unsigned width = call.type()->getPrimitiveSizeInBits();
  const unsigned count = width / bits;
  llvm::Type* piece = llvm::Type::getIntNTy(call.site.getContext(), width);
  return call.ForEach([&](const Lane& lane) {
    return Pack(call, bits, [&](unsigned row) {
      const unsigned element = 16 * row + lane.number % 16;
      const Lane& reader = call.lane(lane.number / 16 * 16 + element / count);
      return call.Load(piece, reader.arguments[0], width == 64 ? 8 : 4)
          ->getUniqueInteger()
          .extractBits(bits, element % count * bits);
    });
  });
}

// The descriptor of a copy by gfx1250's tensor data mover, which is four groups of words in scalar
// registers. Dimension 0 is the innermost, and all sizes and strides count elements.
class TensorDescriptor {
 public:
  explicit TensorDescriptor(const Call& call) {
    // A shorter form of the instruction has only two groups, and the others are then 0.
    groups_.fill(APInt(128, 0));
    for (size_t i = 0; i + 1 < call.site.arg_size(); ++i) {
      groups_[i] = ToBits(call.lanes[0].arguments[i], call.block.layout);
      for (const Lane& lane : call.lanes) {
        if (ToBits(lane.arguments[i], call.block.layout) != groups_[i])
          Fail("the descriptor differs between lanes");
      }
    }
    if (Read({0, 0, 2}) != 1 || Read({0, 126, 2}) != 2) Fail("this is no tensor descriptor");
    if (!gathers() && has_long_indices()) Fail("the descriptor has an index size but no indices");
    if (Read({1, 0, 16}) != 0 || Read({1, 18, 1}) != 0)
      Fail("the executor lacks copies for a cluster or with a barrier");
  }

  // The copy can be repeated, with a step in each memory.
  uint64_t repetitions() const { return repeats() ? Read(kTileSizes[3]) + 1 : 1; }

  TileCopy Copy(uint64_t repetition) const {
    TileCopy copy = {Read({0, 64, 57}) + repetition * Read(kStrides[2]) * element_size()};
    copy.AddAxis(Read(kSizes[0]), element_size(), 0, Read(kTileSizes[0]));
    const size_t max_rank = gathers() ? 2 : repeats() ? 3 : kSizes.size();
    for (size_t i = 1; i < max_rank && Read(kTileSizes[i]) != 0; ++i)
      copy.AddAxis(Read(kSizes[i]), Read(kStrides[i - 1]) * element_size(), 0, Read(kTileSizes[i]));
    if (!gathers()) return copy;
    // The last two groups then list the rows.
    const unsigned bits = has_long_indices() ? 32 : 16;
    const APInt indices = groups_[3].concat(groups_[2]);
    for (int64_t& row : copy.axes.at(1).positions) {
      if (row >= indices.getBitWidth() / bits) Fail("the descriptor has too many indices");
      row = static_cast<int64_t>(indices.extractBitsAsZExtValue(bits, row * bits));
    }
    return copy;
  }

  // A load can leave some words free after every so many.
  uint64_t SharedAddress(uint64_t repetition, uint64_t offset, bool loads) const {
    const bool pads = loads && Read({1, 20, 1}) != 0;
    const uint64_t padding =
        pads ? offset / (8 << Read({1, 22, 3})) * 4 * (Read({1, 25, 7}) + 1) : 0;
    return Read({0, 32, 32}) + repetition * Read(kSizes[3]) * element_size() + offset + padding;
  }

 private:
  struct Field {
    unsigned group;
    unsigned first_bit;
    unsigned bits;
  };

  // A copy that repeats has its count and steps where a fourth dimension would be.
  static constexpr std::array<Field, 5> kSizes = {
      {{1, 48, 32}, {1, 80, 32}, {2, 0, 32}, {2, 32, 32}, {3, 48, 32}}};
  static constexpr std::array<Field, 5> kTileSizes = {
      {{1, 112, 16}, {1, 128, 16}, {1, 144, 16}, {2, 112, 16}, {3, 80, 16}}};
  static constexpr std::array<Field, 4> kStrides = {
      {{1, 160, 48}, {1, 208, 48}, {2, 64, 48}, {3, 0, 48}}};

  uint64_t Read(const Field& field) const {
    return groups_[field.group].extractBitsAsZExtValue(field.bits, field.first_bit);
  }
  uint64_t element_size() const { return uint64_t{1} << Read({1, 16, 2}); }
  bool gathers() const { return Read({0, 31, 1}) != 0; }
  bool has_long_indices() const { return Read({0, 30, 1}) != 0; }
  bool repeats() const { return !gathers() && Read({1, 19, 1}) != 0; }

  std::array<APInt, 4> groups_;
};

// The wave makes the copy once, however many of its lanes are active.
bool CopyTensor(Call& call, bool loads) {
  const TensorDescriptor descriptor(call);
  Ordering& ordering = call.block.ordering;
  const unsigned wave = call.accessor.agent;
  const Accessor transfer = ordering.StartTransfer(wave);
  for (uint64_t i = 0; i < descriptor.repetitions(); ++i) {
    descriptor.Copy(i).Run(call.block.memory, transfer, loads, [&](uint64_t offset) {
      return descriptor.SharedAddress(i, offset, loads);
    });
  }
  ordering.Count(Counter::kTensorCopies, wave, transfer);
  ordering.CloseGroup(Counter::kTensorCopies, wave);
  return true;
}

}  // namespace

bool CallAmdTransfer(Call& call) {
  llvm::StringRef name = call.name;
  if (!name.consume_front("llvm.amdgcn.")) return false;
  if (name.starts_with("load.to.lds")) return GatherIntoShared(call);
  if (name.consume_front("ds.read.tr")) return LoadTransposed(call, name);
  if (name.starts_with("tensor.load.to.lds")) return CopyTensor(call, /*loads=*/true);
  if (name.starts_with("tensor.store.from.lds")) return CopyTensor(call, /*loads=*/false);
  if (name != "s.wait.tensorcnt") return false;
  const unsigned wave = call.accessor.agent;
  call.block.ordering.WaitForGroups(Counter::kTensorCopies, wave, wave, call.Uniform(0));
  return true;
}

}  // namespace kiln::executor
