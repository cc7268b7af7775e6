#include "tests/executor/memory.h"

#include <cstring>

#include "llvm/Support/FormatVariadic.h"
#include "server/compiler/ir/address_spaces.h"

namespace kiln::executor {
namespace {

// Between allocations, so that a near miss hits nothing.
constexpr uint64_t kGap = 4096;

uint64_t MemberOffset(llvm::Type* type, unsigned index, const llvm::DataLayout& layout) {
  if (auto* record = llvm::dyn_cast<llvm::StructType>(type))
    return layout.getStructLayout(record)->getElementOffset(index);
  return index * layout.getTypeAllocSize(type->getArrayElementType());
}

}  // namespace

uint64_t Memory::Allocate(uint64_t size, uint64_t alignment, unsigned space) {
  const bool is_near = space == kSharedSpace || space == kPrivateSpace;
  uint64_t& next = is_near ? next_near_ : next_far_;
  const uint64_t address = llvm::alignTo(next, 2 * alignment) + alignment;
  next = address + size + kGap;
  // Pages from calloc cost nothing until they are touched, so a buffer can be huge.
  Allocation allocation = {
      size, space, {static_cast<uint8_t*>(std::calloc(size + 1, 1)), &std::free}};
  if (is_near) std::memset(allocation.bytes.get(), JunkByte(), size);
  if (space == kSharedSpace) allocation.history.resize(size);
  allocations_.emplace(address, std::move(allocation));
  return address;
}

uint8_t* Memory::Access(uint64_t address, uint64_t size, uint64_t alignment, unsigned space,
                        bool write, const Accessor& by) {
  const auto fail = [&](const char* what) {
    Fail(llvm::formatv("{0} of {1} bytes at {2:x} is {3}", write ? "a write" : "a read", size,
                       address, what));
  };
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) fail("out of bounds");
  auto& [start, allocation] = *std::prev(after);
  const uint64_t offset = address - start;
  if (offset > allocation.size || size > allocation.size - offset) fail("out of bounds");
  if (address % alignment != 0) fail("under-aligned");
  if (space != kGenericSpace &&
      allocation.space != (space == kConstantSpace ? kGlobalSpace : space)) {
    fail("in another address space than its pointer");
  }
  if (allocation.space == kSharedSpace) {
    for (History& history : llvm::MutableArrayRef(allocation.history).slice(offset, size)) {
      const Accessor& writer = history.writer;
      if (history.read_phase != by.phase) history.reading_waves = 0;
      if ((writer.phase == by.phase && writer.wave != by.wave && !(writer.atomic && by.atomic)) ||
          (write && (history.reading_waves & ~(1U << by.wave)) != 0)) {
        fail("a race between waves");
      }
      if (write) {
        history.writer = by;
      } else {
        history.read_phase = by.phase;
        history.reading_waves |= 1U << by.wave;
      }
    }
  }
  return &allocation.bytes[offset];
}

std::string Memory::ReadString(uint64_t address) {
  std::string text;
  while (const uint8_t byte = *Access(address++, 1, 1, kGenericSpace, /*write=*/false, {}))
    text += static_cast<char>(byte);
  return text;
}

Value Decode(llvm::Type* type, const uint8_t* bytes, const llvm::DataLayout& layout) {
  if (type->isAggregateType()) {
    Values members = Members(llvm::PoisonValue::get(type));
    for (const auto [index, member] : llvm::enumerate(members)) {
      member = Decode(member->getType(), bytes + MemberOffset(type, index, layout), layout);
    }
    return FromMembers(type, members);
  }
  const unsigned size = layout.getTypeStoreSize(type);
  llvm::APInt bits(size * 8, 0);
  llvm::LoadIntFromMemory(bits, bytes, size);
  return FromBits(type, bits, layout);
}

void Encode(Value value, uint8_t* bytes, const llvm::DataLayout& layout) {
  llvm::Type* type = value->getType();
  if (!type->isAggregateType())
    return llvm::StoreIntToMemory(ToBits(value, layout), bytes, layout.getTypeStoreSize(type));
  for (const auto [index, member] : llvm::enumerate(Members(value))) {
    Encode(member, bytes + MemberOffset(type, index, layout), layout);
  }
}

}  // namespace kiln::executor
