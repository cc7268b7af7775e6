#include "tests/executor/interpreter.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/InlineAsm.h"
#include "server/compiler/ir/address_spaces.h"
#include "tests/executor/block_order.h"
#include "tests/executor/instructions.h"

namespace kiln::executor {
namespace {

// A wave gives way after this many basic blocks, in case it waits for another in a loop.
constexpr int kTurnLength = 10'000;
constexpr int kMaxTurns = 200;

struct Frame {
  const BlockOrder* order;
  llvm::BasicBlock::iterator next;
  // The rank of the block, and the index of `next` in it.
  std::pair<unsigned, unsigned> position;
  llvm::DenseMap<const llvm::Value*, Value> values;
  std::vector<uint64_t> stack_slots;
};

struct Thread {
  unsigned number;
  // Empty once the thread has returned.
  std::vector<Frame> frames;
  // The block's barrier that the thread has reached.
  const llvm::Instruction* waits_at = nullptr;
  // Whether it has found a barrier in memory closed, and lets the others run until the next turn.
  bool yields = false;

  bool runnable() const { return !frames.empty() && waits_at == nullptr && !yields; }
};

// Lanes of one wave that are at the same place.
using Group = llvm::SmallVector<Thread*, 64>;

bool IsBarrier(llvm::StringRef name) {
  return name.starts_with("llvm.nvvm.barrier.cta.sync") || name == "llvm.amdgcn.s.barrier" ||
         name == "llvm.amdgcn.s.barrier.wait" || name.ends_with("\ns_barrier");
}

// Gives each lane its result.
void CallHardware(Call& call) {
  // AMD's transfers come before its other calls, which take every wait to do nothing.
  for (const auto known :
       {CallNvidia, CallNvidiaTransfer, CallNvidiaMatrix, CallAmdTransfer, CallAmd,
        CallAmdAcrossLanes, CallAmdMatrix, CallSmallFloat, CallMath, CallGeneric}) {
    if (known(call)) return;
  }
  Fail("the executor lacks this function");
}

class Interpreter {
 public:
  Interpreter(Block& block, Globals& globals, bool backwards)
      : block_(block), globals_(globals), backwards_(backwards) {}

  void Run(llvm::Function& kernel, Arguments arguments) {
    for (unsigned i = 0; i < block_.thread_count(); ++i)
      Enter(threads_.emplace_back(i), kernel, arguments);
    const unsigned waves = block_.wave_count();
    for (int turns = 0; turns < kMaxTurns; ++turns) {
      for (unsigned i = 0; i < waves; ++i) RunWave(backwards_ ? waves - 1 - i : i);
      for (Thread& thread : threads_) thread.yields = false;
      if (llvm::any_of(threads_, [](const Thread& thread) { return thread.runnable(); })) continue;
      if (!PassBarrier()) {
        if (block_.ordering.HasTransfersInFlight())
          Fail("the block ends without waiting for a copy or a product");
        return;
      }
      turns = 0;
    }
    Fail("deadlock: the kernel does not end");
  }

 private:
  // False if every thread has returned.
  bool PassBarrier() {
    const llvm::Instruction* barrier = nullptr;
    for (Thread& thread : threads_) {
      if (thread.waits_at == nullptr) continue;
      if (barrier != nullptr && barrier != thread.waits_at)
        Fail("deadlock: threads wait at different barriers");
      barrier = std::exchange(thread.waits_at, nullptr);
    }
    block_.ordering.PassBarrier();
    return barrier != nullptr;
  }

  llvm::MutableArrayRef<Thread> Wave() {
    return llvm::MutableArrayRef(threads_)
        .drop_front(accessor_.agent * block_.wave_size)
        .take_front(block_.wave_size);
  }

  // The runnable lanes that are furthest behind, by the order of block_order.h.
  Group NextGroup() {
    Group group;
    for (Thread& thread : Wave()) {
      if (!thread.runnable()) continue;
      const auto order =
          group.empty()
              ? std::strong_ordering::less
              : std::lexicographical_compare_three_way(
                    thread.frames.begin(), thread.frames.end(), group[0]->frames.begin(),
                    group[0]->frames.end(),
                    [](const Frame& a, const Frame& b) { return a.position <=> b.position; });
      if (order < 0) group.clear();
      if (order <= 0) group.push_back(&thread);
    }
    if (backwards_) std::ranges::reverse(group);
    return group;
  }

  void RunWave(unsigned wave) {
    accessor_ = block_.ordering.Wave(wave);
    for (int i = 0; i < kTurnLength; ++i) {
      const Group group = NextGroup();
      if (group.empty()) return;
      for (bool goes_on = true; goes_on;) {
        llvm::Instruction& instruction = *group[0]->frames.back().next;
        try {
          goes_on = Step(group, instruction);
        } catch (const std::exception& failure) {
          std::string text;
          llvm::raw_string_ostream(text) << instruction;
          Fail(failure.what() + (", at" + text));
        }
      }
    }
  }

  // False if the lanes may have parted or stopped.
  bool Step(const Group& group, llvm::Instruction& instruction) {
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) return MakeCall(group, *call);
    for (Thread* thread : group) {
      if (instruction.isTerminator()) {
        Leave(*thread, instruction);
      } else {
        Finish(*thread, Execute(*thread, instruction));
      }
    }
    return !instruction.isTerminator();
  }

  Value Get(const Thread& thread, llvm::Value* value) {
    auto* constant = llvm::dyn_cast<llvm::Constant>(value);
    return constant != nullptr ? globals_.Evaluate(constant)
                               : thread.frames.back().values.lookup(value);
  }

  Values GetAll(const Thread& thread, llvm::User::op_range operands) {
    return llvm::map_to_vector<4>(operands,
                                  [&](llvm::Value* operand) { return Get(thread, operand); });
  }

  // Gives the thread's current instruction its result, and moves on.
  static void Finish(Thread& thread, Value result) {
    Frame& frame = thread.frames.back();
    frame.values[&*frame.next++] = result;
    ++frame.position.second;
  }

  void Enter(Thread& thread, llvm::Function& function, Arguments arguments) {
    Frame& frame = thread.frames.emplace_back(
        &orders_.try_emplace(&function, function).first->second, function.front().begin());
    for (const auto [parameter, value] : llvm::zip(function.args(), arguments))
      frame.values[&parameter] = value;
  }

  void Leave(Thread& thread, llvm::Instruction& terminator) {
    if (llvm::isa<llvm::UnreachableInst>(terminator)) Fail("the kernel reached `unreachable`");
    if (auto* exit = llvm::dyn_cast<llvm::ReturnInst>(&terminator)) {
      Value result =
          exit->getReturnValue() != nullptr ? Get(thread, exit->getReturnValue()) : nullptr;
      for (const uint64_t slot : thread.frames.back().stack_slots) block_.memory.Free(slot);
      thread.frames.pop_back();
      if (!thread.frames.empty()) Finish(thread, result);
      return;
    }
    llvm::BasicBlock* target = terminator.getSuccessor(0);
    if (terminator.getNumSuccessors() > 1) {
      Value condition = Get(thread, terminator.getOperand(0));
      if (llvm::isa<llvm::PoisonValue>(condition)) Fail("the kernel branches on poison");
      auto* choice = llvm::dyn_cast<llvm::SwitchInst>(&terminator);
      target =
          choice != nullptr
              ? choice->findCaseValue(llvm::cast<llvm::ConstantInt>(condition))->getCaseSuccessor()
              : terminator.getSuccessor(1 - ToInteger(condition));
    }
    Values incoming;
    for (const llvm::PHINode& phi : target->phis())
      incoming.push_back(Get(thread, phi.getIncomingValueForBlock(terminator.getParent())));
    Frame& frame = thread.frames.back();
    frame.next = target->begin();
    frame.position = {frame.order->RankAfter(terminator.getParent(), target), 0};
    for (Value value : incoming) Finish(thread, value);
  }

  Value Execute(Thread& thread, llvm::Instruction& instruction) {
    const Values operands = GetAll(thread, instruction.operands());
    const llvm::DataLayout& layout = block_.layout;
    const auto access = [&](Value pointer, llvm::Type* type, llvm::Align alignment, bool write) {
      return block_.memory.Access(pointer, layout.getTypeStoreSize(type), alignment.value(), write,
                                  {accessor_.agent, accessor_.clock, instruction.isAtomic()});
    };
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      return Decode(load->getType(), access(operands[0], load->getType(), load->getAlign(), false),
                    layout);
    }
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      Encode(operands[0], access(operands[1], operands[0]->getType(), store->getAlign(), true),
             layout);
      return nullptr;
    }
    if (auto* update = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
      uint8_t* bytes = access(operands[0], update->getType(), update->getAlign(), true);
      Value old = Decode(update->getType(), bytes, layout);
      Encode(Combine(update->getOperation(), old, operands[1]), bytes, layout);
      return old;
    }
    if (auto* exchange = llvm::dyn_cast<llvm::AtomicCmpXchgInst>(&instruction)) {
      uint8_t* bytes = access(operands[0], operands[1]->getType(), exchange->getAlign(), true);
      Value old = Decode(operands[1]->getType(), bytes, layout);
      const bool equal = ToBits(old, layout) == ToBits(operands[1], layout);
      if (equal) Encode(operands[2], bytes, layout);
      return FromMembers(exchange->getType(),
                         {old, llvm::ConstantInt::getBool(old->getContext(), equal)});
    }
    if (auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
      const uint64_t size =
          ToInteger(operands[0]) * layout.getTypeAllocSize(slot->getAllocatedType());
      return FromInteger(slot->getType(),
                         thread.frames.back().stack_slots.emplace_back(block_.memory.Allocate(
                             size, slot->getAlign().value(), kPrivateSpace)));
    }
    return llvm::isa<llvm::FenceInst>(instruction) ? nullptr
                                                   : Compute(instruction, operands, layout);
  }

  bool MakeCall(const Group& group, llvm::CallInst& site) {
    const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(site.getCalledOperand());
    const llvm::Function* callee = site.getCalledFunction();
    const llvm::StringRef name = assembly != nullptr ? assembly->getAsmString()
                                 : callee != nullptr ? callee->getName()
                                                     : "";
    if (assembly == nullptr &&
        (callee == nullptr || (!callee->isDeclaration() && !name.starts_with("__ockl_printf_")))) {
      for (Thread* thread : group) {
        Frame& frame = thread->frames.back();
        frame.position.first = frame.order->Rank(site.getParent());
        Enter(*thread, *globals_.FunctionAt(ToInteger(Get(*thread, site.getCalledOperand()))),
              GetAll(*thread, site.args()));
      }
      return false;
    }
    if (IsBarrier(name)) {
      for (Thread* thread : group) {
        thread->waits_at = &site;
        Finish(*thread, nullptr);
      }
      return false;
    }
    Call call = {block_, site, name, accessor_};
    for (const auto [lane, thread] : llvm::enumerate(Wave()))
      call.live_lanes |= uint64_t{!thread.frames.empty()} << lane;
    for (Thread* thread : group)
      call.lanes.push_back(
          {thread->number % block_.wave_size, thread->number, GetAll(*thread, site.args())});
    CallHardware(call);
    const std::optional<llvm::ConstantRange> range = site.getRange();
    for (const auto [thread, lane] : llvm::zip(group, call.lanes)) {
      thread->yields = lane.next != Call::Lane::Next::kGoesOn;
      if (lane.next == Call::Lane::Next::kTriesAgain) continue;
      const auto* integer = llvm::dyn_cast_or_null<llvm::ConstantInt>(lane.result);
      const bool outside = range && integer != nullptr && !range->contains(integer->getValue());
      Finish(*thread, outside ? llvm::PoisonValue::get(site.getType()) : lane.result);
    }
    return llvm::none_of(group, [](const Thread* thread) { return thread->yields; });
  }

  Block& block_;
  Globals& globals_;
  const bool backwards_;
  std::vector<Thread> threads_;
  std::map<const llvm::Function*, BlockOrder> orders_;
  // The wave that is running.
  Accessor accessor_;
};

}  // namespace

void RunBlock(Block& block, Globals& globals, llvm::Function& kernel, Arguments arguments,
              bool backwards) {
  Interpreter(block, globals, backwards).Run(kernel, arguments);
}

}  // namespace kiln::executor
