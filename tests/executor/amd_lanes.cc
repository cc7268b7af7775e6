// AMD's instructions that read other lanes, from its instruction set references.
#include <bit>

#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;

// The lane that a DPP control makes `lane` read, if there is one. A row is 16 lanes.
std::optional<unsigned> DppSource(uint64_t control, unsigned lane) {
  const unsigned row = lane & ~15U;
  const unsigned place = lane % 16;
  const unsigned distance = control % 16;
  const auto only_if = [](bool exists, unsigned source) {
    return exists ? std::optional(source) : std::nullopt;
  };
  if (control < 0x100) return (lane & ~3U) | (control >> 2 * (lane % 4) & 3);
  if (control < 0x110) return only_if(place + distance < 16, lane + distance);
  if (control < 0x120) return only_if(place >= distance, lane - distance);
  if (control < 0x130) return row + (place - distance) % 16;
  if (control == 0x130) return only_if(lane < 63, lane + 1);
  if (control == 0x134) return (lane + 1) % 64;
  if (control == 0x138) return only_if(lane > 0, lane - 1);
  if (control == 0x13C) return (lane - 1) % 64;
  if (control == 0x140) return lane ^ 15;
  if (control == 0x141) return lane ^ 7;
  if (control == 0x142 && lane >= 16) return row - 1;
  if (control == 0x143 && lane >= 32) return 31;
  Fail("the executor does not know what this DPP control gives lane " + llvm::Twine(lane));
}

// The operands are the old value, the source, the control, a mask of rows, a mask of the banks of
// four lanes in each row, and whether a lane with nothing to read gets 0 in place of the old value.
Value MoveWithDpp(Call& call, const Lane& lane) {
  if ((call.Uniform(3) >> lane.number / 16 & call.Uniform(4) >> lane.number % 16 / 4 & 1) == 0)
    return lane.arguments[0];
  const std::optional<unsigned> source = DppSource(call.Uniform(2), lane.number);
  if (source && (call.active_lanes() >> *source & 1) != 0) return call.lane(*source).arguments[1];
  return call.Uniform(5) != 0 ? llvm::Constant::getNullValue(call.type()) : lane.arguments[0];
}

// Swaps the odd rows of the first operand with the even rows of the second, and gives both.
bool SwapRows(Call& call, unsigned row_length) {
  return call.ForEach([&](const Lane& lane) {
    const Values& other = call.lane(lane.number ^ row_length).arguments;
    const bool is_odd = (lane.number & row_length) != 0;
    return FromMembers(call.type(), {is_odd ? other[1] : lane.arguments[0],
                                     is_odd ? lane.arguments[1] : other[0]});
  });
}

}  // namespace

bool CallAmdAcrossLanes(Call& call) {
  llvm::StringRef name = call.name;
  if (!name.consume_front("llvm.amdgcn.")) return false;
  if (name.starts_with("update.dpp"))
    return call.ForEach([&](const Lane& lane) { return MoveWithDpp(call, lane); });
  if (name == "permlane16.swap") return SwapRows(call, 16);
  if (name == "permlane32.swap") return SwapRows(call, 32);
  const auto read = [&](size_t argument, auto source) {
    return call.ForEach(
        [&](const Lane& lane) { return call.lane(source(lane)).arguments[argument]; });
  };
  if (name == "ds.bpermute") {
    // On gfx10 and gfx11 it stays within each half of a wave of 64.
    const bool halves =
        call.block.chip.starts_with("gfx10") || call.block.chip.starts_with("gfx11");
    const uint64_t reach = halves ? 31 : call.block.wave_size - 1;
    return read(1, [&](const Lane& lane) {
      return (lane.number & ~reach) | (ToInteger(lane.arguments[0]) / 4 & reach);
    });
  }
  if (name.starts_with("permlane64"))
    return read(0, [](const Lane& lane) { return lane.number ^ 32; });
  if (name.starts_with("readlane")) return read(0, [&](const Lane&) { return call.Uniform(1); });
  if (name.starts_with("readfirstlane"))
    return read(0, [&](const Lane&) { return std::countr_zero(call.active_lanes()); });
  if (name == "ds.swizzle" && call.Uniform(1) < 0x8000) {
    const uint64_t masks = call.Uniform(1);
    return read(0, [&](const Lane& lane) {
      return (lane.number & 32) | ((((lane.number & masks) | masks >> 5) ^ masks >> 10) & 31);
    });
  }
  if (name.starts_with("ballot")) {
    uint64_t votes = 0;
    for (const Lane& lane : call.lanes) votes |= ToInteger(lane.arguments[0]) << lane.number;
    return call.ForEachInteger([&](const Lane&) { return votes; });
  }
  if (!name.starts_with("mbcnt.")) return false;
  return call.ForEachInteger([&](const Lane& lane) {
    const uint64_t below = ((uint64_t{1} << lane.number) - 1) >> (name.ends_with("hi") ? 32 : 0);
    return std::popcount(below & ToInteger(lane.arguments[0])) + ToInteger(lane.arguments[1]);
  });
}

}  // namespace kiln::executor
