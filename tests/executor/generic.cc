// LLVM's own intrinsics, from its language reference.
#include <bit>
#include <cmath>
#include <cstring>
#include <regex>

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/ConstantFold.h"
#include "llvm/IR/IntrinsicInst.h"
#include "tests/executor/call.h"

namespace kiln::executor {
namespace {

namespace Intrinsic = llvm::Intrinsic;
using Lane = Call::Lane;
using Rmw = llvm::AtomicRMWInst;

// The masked loads and stores. `address` gives an element's, from its index and from how
// many elements before it are on.
void MoveMasked(
    Call& call, Lane& lane, bool write,
    llvm::function_ref<Value(Value pointer, unsigned index, unsigned on, uint64_t size)> address) {
  const unsigned pointer = write ? 1 : 0;
  Values elements = Members(lane.arguments[write ? 0 : 2]);
  const uint64_t size = call.block.layout.getTypeStoreSize(elements[0]->getType());
  const uint64_t alignment =
      std::min(call.site.getParamAlign(pointer).valueOrOne().value(), std::bit_ceil(size));
  unsigned on = 0;
  for (const auto [index, is_on] : llvm::enumerate(Members(lane.arguments[pointer + 1]))) {
    if (ToInteger(is_on) == 0) continue;
    Value place = address(lane.arguments[pointer], index, on++, size);
    if (write) {
      call.Store(elements[index], place, alignment);
    } else {
      elements[index] = call.Load(elements[index]->getType(), place, alignment);
    }
  }
  if (!write) lane.result = FromMembers(call.type(), elements);
}

void MoveBytes(Call& call, const Lane& lane) {
  const uint64_t size = ToInteger(lane.arguments[2]);
  if (size == 0) return;
  const auto access = [&](unsigned index, bool write) {
    return call.block.memory.Access(lane.arguments[index], size,
                                    call.site.getParamAlign(index).valueOrOne().value(), write,
                                    call.accessor);
  };
  if (llvm::isa<llvm::MemSetInst>(call.site)) {
    std::memset(access(0, true), static_cast<int>(ToInteger(lane.arguments[1])), size);
  } else {
    std::memmove(access(0, true), access(1, false), size);
  }
}

Value Reduce(Intrinsic::ID id, Arguments arguments) {
  Values elements = Members(arguments.back());
  if (arguments.size() == 2) elements.insert(elements.begin(), arguments[0]);
  static const std::map<Intrinsic::ID, Rmw::BinOp> operations = {
      {Intrinsic::vector_reduce_fadd, Rmw::FAdd},
      {Intrinsic::vector_reduce_fmax, Rmw::FMax},
      {Intrinsic::vector_reduce_fmin, Rmw::FMin},
      {Intrinsic::vector_reduce_fmaximum, Rmw::FMaximum},
      {Intrinsic::vector_reduce_fminimum, Rmw::FMinimum}};
  Value total = elements[0];
  for (Value element : llvm::drop_begin(elements)) {
    total = id == Intrinsic::vector_reduce_fmul
                ? llvm::ConstantFoldBinaryInstruction(llvm::Instruction::FMul, total, element)
                : Combine(operations.at(id), total, element);
  }
  return total;
}

}  // namespace

Value Combine(Rmw::BinOp operation, Value old, Value operand) {
  using I = llvm::Instruction;
  static const std::map<Rmw::BinOp, unsigned> instructions = {
      {Rmw::Add, I::Add}, {Rmw::Sub, I::Sub},   {Rmw::And, I::And},  {Rmw::Or, I::Or},
      {Rmw::Xor, I::Xor}, {Rmw::FAdd, I::FAdd}, {Rmw::FSub, I::FSub}};
  static const std::map<Rmw::BinOp, Intrinsic::ID> intrinsics = {
      {Rmw::Max, Intrinsic::smax},         {Rmw::Min, Intrinsic::smin},
      {Rmw::UMax, Intrinsic::umax},        {Rmw::UMin, Intrinsic::umin},
      {Rmw::FMax, Intrinsic::maxnum},      {Rmw::FMin, Intrinsic::minnum},
      {Rmw::FMaximum, Intrinsic::maximum}, {Rmw::FMinimum, Intrinsic::minimum}};
  if (operation == Rmw::Xchg) return operand;
  if (instructions.contains(operation))
    return llvm::ConstantFoldBinaryInstruction(instructions.at(operation), old, operand);
  return llvm::ConstantFoldBinaryIntrinsic(intrinsics.at(operation), old, operand, old->getType(),
                                           nullptr);
}

std::string Format(const std::string& format, Memory& memory,
                   llvm::function_ref<uint64_t(unsigned)> next) {
  static const std::regex conversion("%[-+ #0-9.]*([hl]*)([a-zA-Z%])");
  std::string text;
  std::string rest = format;
  for (std::smatch match; std::regex_search(rest, match, conversion); rest = match.suffix().str()) {
    const char kind = *match[2].first;
    std::array<char, 512> printed = {'%'};
    const auto print = [&](auto value) {
      std::snprintf(printed.data(), printed.size(), match.str().c_str(), value);
    };
    if (llvm::StringRef("aefgAEFG").contains(kind)) {
      print(std::bit_cast<double>(next(8)));
    } else if (kind == 's') {
      print(memory.ReadString(next(8)).c_str());
    } else if (kind == 'p' || *match[1].first == 'l') {
      print(next(8));
    } else if (kind != '%') {
      print(static_cast<uint32_t>(next(4)));
    }
    text += match.prefix().str() + printed.data();
  }
  return text + rest;
}

bool CallGeneric(Call& call) {
  const Intrinsic::ID id = call.site.getIntrinsicID();
  const auto move_masked = [&](auto address) {
    for (Lane& lane : call.lanes) MoveMasked(call, lane, call.type()->isVoidTy(), address);
    return true;
  };
  switch (id) {
    case Intrinsic::trap:
      Fail("the kernel trapped");
    case Intrinsic::lifetime_start:
    case Intrinsic::lifetime_end:
    case Intrinsic::stackrestore:
    case Intrinsic::prefetch:
    case Intrinsic::experimental_noalias_scope_decl:
      return true;
    case Intrinsic::stacksave:
      return call.ForEachInteger([](const Lane&) { return 0; });
    case Intrinsic::assume:
      for (const Lane& lane : call.lanes) {
        if (ToInteger(lane.arguments[0]) == 0) Fail("an assumption is false");
      }
      return true;
    case Intrinsic::memcpy:
    case Intrinsic::memmove:
    case Intrinsic::memset:
      for (const Lane& lane : call.lanes) MoveBytes(call, lane);
      return true;
    case Intrinsic::masked_load:
    case Intrinsic::masked_store:
      return move_masked([](Value base, unsigned index, unsigned, uint64_t size) {
        return Advance(base, index * size);
      });
    case Intrinsic::masked_expandload:
    case Intrinsic::masked_compressstore:
      return move_masked([](Value base, unsigned, unsigned on, uint64_t size) {
        return Advance(base, on * size);
      });
    case Intrinsic::masked_gather:
    case Intrinsic::masked_scatter:
      return move_masked([](Value pointers, unsigned index, unsigned, uint64_t) {
        return pointers->getAggregateElement(index);
      });
    case Intrinsic::vector_reduce_fadd:
    case Intrinsic::vector_reduce_fmul:
    case Intrinsic::vector_reduce_fmax:
    case Intrinsic::vector_reduce_fmin:
    case Intrinsic::vector_reduce_fmaximum:
    case Intrinsic::vector_reduce_fminimum:
      return call.ForEach([&](const Lane& lane) { return Reduce(id, lane.arguments); });
    case Intrinsic::canonicalize:
      return call.ForEach([](const Lane& lane) { return lane.arguments[0]; });
    case Intrinsic::round:
      return call.ForEach([&](const Lane& lane) {
        return Elementwise(call.type(), lane.arguments, [](llvm::Type* type, Arguments x) {
          return FromDouble(type, std::round(ToDouble(x[0])));
        });
      });
    case Intrinsic::uadd_with_overflow:
      return call.ForEach([&](const Lane& lane) {
        Value sum = llvm::ConstantFoldBinaryInstruction(llvm::Instruction::Add, lane.arguments[0],
                                                        lane.arguments[1]);
        return FromMembers(call.type(),
                           {sum, llvm::ConstantFoldCompareInstruction(llvm::CmpInst::ICMP_ULT, sum,
                                                                      lane.arguments[0])});
      });
    default:
      return id != Intrinsic::not_intrinsic && call.ForEach([&](const Lane& lane) {
        Value result =
            llvm::ConstantFoldCall(&call.site, call.site.getCalledFunction(), lane.arguments);
        if (result != nullptr) return result;
        if (llvm::none_of(lane.arguments, llvm::IsaPred<llvm::PoisonValue>))
          Fail("the executor lacks this intrinsic");
        return Value(llvm::PoisonValue::get(call.type()));
      });
  }
}

}  // namespace kiln::executor
