// NVIDIA's special registers, warp instructions and driver functions, from the PTX manual.
#include <cstring>

#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;

uint64_t SpecialRegister(const Call& call, const Lane& lane, llvm::StringRef full_name) {
  const auto [name, axis_name] = full_name.split('.');
  if (name == "laneid") return lane.number;
  if (name == "warpsize") return 32;
  const unsigned axis = axis_name.empty() ? 0 : axis_name[0] - 'x';
  if (name == "tid") return call.ThreadId(lane, axis);
  if (name == "ntid") return call.block.size[axis];
  // In a launch without clusters, each block is a cluster.
  if (name == "ctaid" || name == "clusterid") return call.block.id[axis];
  if (name == "nctaid" || name == "nclusterid") return call.block.grid_size[axis];
  if (name == "cluster") return axis_name.starts_with("nctaid") ? 1 : 0;
  Fail("the executor lacks this register");
}

// The lanes that a `.sync` instruction names, all of which must have come with the same mask.
uint64_t Participants(Call& call, const Lane& lane) {
  const uint64_t mask = ToInteger(lane.arguments[0]);
  if ((mask >> lane.number & 1) == 0)
    Fail("lane " + llvm::Twine(lane.number) + " is not in its own mask");
  if ((mask & call.live_lanes & ~call.active_lanes()) != 0)
    Fail("deadlock: the mask names lanes that take no part");
  for (const Lane& other : call.lanes) {
    if ((mask >> other.number & 1) != 0 && ToInteger(other.arguments[0]) != mask)
      Fail("deadlock: lanes have different masks");
  }
  return mask;
}

Value Shuffle(Call& call, const Lane& lane, llvm::StringRef mode) {
  const uint64_t participants = Participants(call, lane);
  const int self = static_cast<int>(lane.number);
  const int b = static_cast<int>(ToInteger(lane.arguments[2]) & 31);
  const int c = static_cast<int>(ToInteger(lane.arguments[3]));
  const int segment = c >> 8 & 31;
  const int bound = (self & segment) | (c & 31 & ~segment);
  int source = mode == "up"     ? self - b
               : mode == "down" ? self + b
               : mode == "bfly" ? self ^ b
                                : (self & segment) | (b & ~segment);
  const bool valid = mode == "up" ? source >= bound : source <= bound;
  if (!valid) source = self;
  if ((participants >> source & 1) == 0)
    Fail("lane " + llvm::Twine(source) + " is read, but takes no part");
  Value value = call.lane(source).arguments[1];
  if (!call.type()->isStructTy()) return value;
  return FromMembers(call.type(), {value, llvm::ConstantInt::getBool(value->getContext(), valid)});
}

uint64_t Ballot(Call& call, const Lane& lane) {
  uint64_t votes = 0;
  for (const Lane& other : call.lanes) votes |= ToInteger(other.arguments[1]) << other.number;
  return votes & Participants(call, lane);
}

// The copy happens at once, which is one of the moments that the manual allows.
Value CopyAsynchronously(Call& call, const Lane& lane, uint64_t size) {
  const uint64_t read = lane.arguments.size() > 2 ? ToInteger(lane.arguments[2]) : size;
  Memory& memory = call.block.memory;
  uint8_t* to = memory.Access(lane.arguments[0], size, size, /*write=*/true, call.accessor);
  std::memset(to, 0, size);
  if (read > 0)
    std::memcpy(to, memory.Access(lane.arguments[1], read, size, /*write=*/false, call.accessor),
                read);
  return nullptr;
}

uint64_t Print(Call& call, const Lane& lane) {
  Memory& memory = call.block.memory;
  uint64_t offset = 0;
  call.block.output +=
      Format(memory.ReadString(ToInteger(lane.arguments[0])), memory, [&](unsigned size) {
        offset = llvm::alignTo(offset, size) + size;
        return ToInteger(call.Load(llvm::Type::getIntNTy(call.site.getContext(), 8 * size),
                                   Advance(lane.arguments[1], offset - size), size));
      });
  return 0;
}

}  // namespace

bool CallNvidia(Call& call) {
  llvm::StringRef name = call.name;
  Memory& memory = call.block.memory;
  if (name == "__assertfail")
    Fail("the kernel trapped: " + memory.ReadString(ToInteger(call.lanes[0].arguments[0])));
  if (name == "vprintf")
    return call.ForEachInteger([&](const Lane& lane) { return Print(call, lane); });
  if (name == "malloc") {
    return call.ForEachInteger([&](const Lane& lane) {
      return memory.Allocate(ToInteger(lane.arguments[0]), 16, kGlobalSpace);
    });
  }
  if (name == "free") {
    for (const Lane& lane : call.lanes) memory.Free(ToInteger(lane.arguments[0]));
    return true;
  }
  if (!name.consume_front("llvm.nvvm.")) return false;
  if (name.consume_front("read.ptx.sreg.")) {
    return call.ForEachInteger([&](const Lane& lane) { return SpecialRegister(call, lane, name); });
  }
  if (name == "activemask")
    return call.ForEachInteger([&](const Lane&) { return call.active_lanes(); });
  if (name == "vote.ballot.sync")
    return call.ForEachInteger([&](const Lane& lane) { return Ballot(call, lane); });
  if (name.consume_front("shfl.sync.")) {
    return call.ForEach(
        [&](const Lane& lane) { return Shuffle(call, lane, name.split('.').first); });
  }
  if (uint64_t size = 0; (name.consume_front("cp.async.ca.shared.global.") ||
                          name.consume_front("cp.async.cg.shared.global.")) &&
                         !name.consumeInteger(10, size)) {
    return call.ForEach([&](const Lane& lane) { return CopyAsynchronously(call, lane, size); });
  }
  return name.starts_with("cp.async.commit.group") || name.starts_with("cp.async.wait");
}

}  // namespace kiln::executor
