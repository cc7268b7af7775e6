// AMD's special registers, buffers and hidden arguments, from its instruction set references
// and LLVM's guide to the AMDGPU back end.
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

// A buffer resource is kept as its address, with its size in the upper 64 bits. A pointer into the
// buffer has an offset below those.
Value MakeBuffer(const Call& call, const Lane& lane) {
  const std::array words = {ToInteger(lane.arguments[0]), ToInteger(lane.arguments[2])};
  const unsigned bits = call.block.layout.getTypeSizeInBits(call.type());
  return FromBits(call.type(), llvm::APInt(bits, words) << (bits - 128), call.block.layout);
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
  if (name.starts_with("make.buffer.rsrc"))
    return call.ForEach([&](const Lane& lane) { return MakeBuffer(call, lane); });
  if (name.consume_front("raw.ptr.buffer.")) {
    name.consume_front("atomic.");
    return call.ForEach(
        [&](const Lane& lane) { return UseBuffer(call, lane, name.split('.').first); });
  }
  return name.starts_with("s.wait") || name == "sched.barrier" || name == "s.barrier.signal";
}

}  // namespace kiln::executor
