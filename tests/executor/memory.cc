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

// The bits of a pointer into a buffer, or null for any other pointer.
const llvm::APInt* BufferPointerBits(Value pointer) {
  if (!llvm::isa<llvm::ConstantExpr>(pointer)) return nullptr;
  const llvm::APInt& bits = llvm::cast<llvm::Constant>(pointer->getOperand(0))->getUniqueInteger();
  return bits.getBitWidth() == kBufferPointerBits ? &bits : nullptr;
}

}  // namespace

uint64_t Memory::Allocate(uint64_t size, uint64_t alignment, unsigned space) {
  uint64_t& next = space == kSharedSpace    ? next_shared_
                   : space == kPrivateSpace ? next_private_
                                            : next_global_;
  const uint64_t address = llvm::alignTo(next, 2 * alignment) + alignment;
  next = address + size + kGap;
  // Pages from calloc cost nothing until they are touched, so a buffer can be huge.
  Allocation allocation = {
      size, space, {static_cast<uint8_t*>(std::calloc(size + 1, 1)), &std::free}};
  if (space != kGlobalSpace) std::memset(allocation.bytes.get(), JunkByte(), size);
  if (space == kSharedSpace) allocation.history.resize(size);
  allocations_.emplace(address, std::move(allocation));
  return address;
}

void Memory::FreeAllShared() {
  std::erase_if(allocations_, [](const auto& entry) { return entry.second.space == kSharedSpace; });
  next_shared_ = kFirstShared;
}

bool Memory::History::Add(bool write, const Accessor& by) {
  const auto is_before = [&](const Visit& visit) {
    return visit.time <= by.clock->TimeOf(visit.agent);
  };
  const auto races = [&](const Visit& visit) {
    return !is_before(visit) && !(visit.atomic && by.atomic);
  };
  if (races(writer) || (write && llvm::any_of(readers, races))) return false;
  // Whatever comes after this access also comes after the reads before it.
  std::erase_if(readers, is_before);
  (write ? writer : readers.emplace_back()) = {by.agent, by.clock->TimeOf(by.agent), by.atomic};
  return true;
}

uint8_t* Memory::Access(Value pointer, uint64_t size, uint64_t alignment, bool write,
                        const Accessor& by) {
  const llvm::APInt* bits = BufferPointerBits(pointer);
  if (bits == nullptr) {
    return Access(ToInteger(pointer), size, alignment, pointer->getType()->getPointerAddressSpace(),
                  write, by);
  }
  const uint64_t offset = bits->extractBitsAsZExtValue(32, 0);
  const uint64_t limit = bits->extractBitsAsZExtValue(64, 96);
  if (offset + size <= limit) {
    return Access(bits->extractBitsAsZExtValue(64, 32) + offset, size, alignment, kGlobalSpace,
                  write, by);
  }
  if (offset < limit) Fail("an access is partly past the end of a buffer, where chips differ");
  nowhere_.assign(size, 0);
  return nowhere_.data();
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
  if (allocation.space == kSharedSpace && by.clock != nullptr) {
    for (History& history : llvm::MutableArrayRef(allocation.history).slice(offset, size)) {
      if (!history.Add(write, by)) fail("a race with another wave or a transfer in flight");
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

Value Advance(Value pointer, uint64_t bytes) {
  const llvm::APInt* bits = BufferPointerBits(pointer);
  if (bits == nullptr) return FromInteger(pointer->getType(), ToInteger(pointer) + bytes);
  return llvm::ConstantExpr::getIntToPtr(
      llvm::ConstantInt::get(pointer->getContext(), *bits + bytes), pointer->getType());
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
