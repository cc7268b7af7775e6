// AMD's wave instructions, buffers and hidden arguments, from its instruction set references
// and LLVM's guide to the AMDGPU back end.
#include <bit>
#include <cstring>

#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

using Lane = Call::Lane;
using Rmw = llvm::AtomicRMWInst;

// The kernel's hidden arguments in code object version 5 and later, or its dispatch packet.
uint64_t DescribeLaunch(Block& block, bool packet) {
  const uint64_t address = block.memory.Allocate(256, 8, kGlobalSpace);
  uint8_t* bytes = block.memory.Access(address, 256, 1, kGlobalSpace, /*write=*/true, {});
  for (unsigned axis = 0; axis < 3; ++axis) {
    const uint32_t count = block.grid_size[axis] * (packet ? block.size[axis] : 1);
    std::memcpy(bytes + (packet ? 12 : 0) + 4 * axis, &count, 4);
    std::memcpy(bytes + (packet ? 4 : 12) + 2 * axis, &block.size[axis], 2);
  }
  return address;
}

// A scalar register holds the operand, so it must be the same in every lane.
uint64_t Uniform(const Call& call, size_t argument) {
  for (const Lane& lane : call.lanes) {
    if (lane.arguments[argument] != call.lanes[0].arguments[argument])
      Fail("an operand differs between lanes");
  }
  return ToInteger(call.lanes[0].arguments[argument]);
}

bool CallAcrossLanes(Call& call, llvm::StringRef name) {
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
  if (name.starts_with("readlane")) return read(0, [&](const Lane&) { return Uniform(call, 1); });
  if (name.starts_with("readfirstlane"))
    return read(0, [&](const Lane&) { return std::countr_zero(call.active_lanes()); });
  if (name == "ds.swizzle" && Uniform(call, 1) < 0x8000) {
    const uint64_t masks = Uniform(call, 1);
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

// A buffer resource is kept as its address, with its size in the upper 64 bits.
Value MakeBuffer(const Call& call, const Lane& lane) {
  const std::array words = {ToInteger(lane.arguments[0]), ToInteger(lane.arguments[2])};
  return FromBits(call.type(), llvm::APInt(128, words), call.block.layout);
}

// Out of bounds, a read gives 0 and a write is dropped.
Value UseBuffer(Call& call, const Lane& lane, llvm::StringRef operation) {
  const llvm::DataLayout& layout = call.block.layout;
  const Arguments place = Arguments(lane.arguments).take_back(4);
  llvm::Type* type = operation == "load" ? call.type() : lane.arguments[0]->getType();
  const llvm::APInt buffer = ToBits(place[0], layout);
  if (ToInteger(place[1]) + layout.getTypeStoreSize(type) > buffer.lshr(64).getZExtValue())
    return llvm::Constant::getNullValue(type);
  Value pointer = FromInteger(llvm::PointerType::get(type->getContext(), kGlobalSpace),
                              ToInteger(place[0]) + ToInteger(place[1]) + ToInteger(place[2]));
  Value old = call.Load(type, pointer, 1);
  static const std::map<llvm::StringRef, Rmw::BinOp> writes = {
      {"store", Rmw::Xchg}, {"cmpswap", Rmw::Xchg}, {"fadd", Rmw::FAdd},
      {"fmax", Rmw::FMax},  {"smax", Rmw::Max},     {"umin", Rmw::UMin}};
  if (operation != "load" && (operation != "cmpswap" || old == lane.arguments[1])) {
    call.Store(Combine(writes.at(operation), old, lane.arguments[0]), pointer, 1);
  }
  return old;
}

// The functions of ROCm's library that send a message to the host.
bool CallPrintf(Call& call, llvm::StringRef name) {
  Block& block = call.block;
  return call.ForEachInteger([&](const Lane& lane) {
    auto& [format, values] = block.messages[lane.thread];
    if (name == "begin") return 0;
    if (name == "append_string_n") {
      format = block.memory.ReadString(ToInteger(lane.arguments[1]));
    } else {
      for (Value value : Arguments(lane.arguments).slice(2, ToInteger(lane.arguments[1])))
        values.push_back(ToInteger(value));
    }
    if (ToInteger(lane.arguments.back()) == 0) return 0;
    size_t next = 0;
    block.output += Format(format, block.memory, [&](unsigned) { return values.at(next++); });
    block.messages.erase(lane.thread);
    return 0;
  });
}

}  // namespace

bool CallAmd(Call& call) {
  llvm::StringRef name = call.name;
  if (name.consume_front("__ockl_printf_")) return CallPrintf(call, name);
  if (!name.consume_front("llvm.amdgcn.")) return false;
  if (name.consume_front("workitem.id."))
    return call.ForEachInteger(
        [&](const Lane& lane) { return call.ThreadId(lane, name[0] - 'x'); });
  if (name.consume_front("workgroup.id."))
    return call.ForEachInteger([&](const Lane&) { return call.block.id[name[0] - 'x']; });
  if (name == "wavefrontsize")
    return call.ForEachInteger([&](const Lane&) { return call.block.wave_size; });
  if (name == "implicitarg.ptr" || name == "dispatch.ptr") {
    const uint64_t address = DescribeLaunch(call.block, name == "dispatch.ptr");
    return call.ForEachInteger([&](const Lane&) { return address; });
  }
  if (name.starts_with("make.buffer.rsrc.p8"))
    return call.ForEach([&](const Lane& lane) { return MakeBuffer(call, lane); });
  if (name.consume_front("raw.ptr.buffer.")) {
    name.consume_front("atomic.");
    return call.ForEach(
        [&](const Lane& lane) { return UseBuffer(call, lane, name.split('.').first); });
  }
  return name.starts_with("s.wait") || name == "sched.barrier" || name == "s.barrier.signal" ||
         CallAcrossLanes(call, name);
}

}  // namespace kiln::executor
