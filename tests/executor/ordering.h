// Which accesses to shared memory are sure to come before which others, as vector clocks.
//
// An agent is a wave, or one transfer that the hardware makes in the background for a wave. Two
// accesses race unless a chain of barriers and waits leads from one to the other.
#ifndef KILN_TESTS_EXECUTOR_ORDERING_H_
#define KILN_TESTS_EXECUTOR_ORDERING_H_

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

namespace kiln::executor {

// For each agent, the time up to which its accesses are known to have happened.
class Clock {
 public:
  unsigned TimeOf(unsigned agent) const { return agent < times_.size() ? times_[agent] : 0; }
  void Advance(unsigned agent);
  // Adds all that `other` knows.
  void Join(const Clock& other);

 private:
  std::vector<unsigned> times_;
};

// Who makes an access.
struct Accessor {
  unsigned agent = 0;
  // Null for the host, which races with nothing.
  const Clock* clock = nullptr;
  bool atomic = false;
};

// The hardware's counters of transfers in flight. Each lets its owner wait for the oldest.
enum class Counter : uint8_t { kBulkCopies, kWarpgroupProducts, kTensorCopies };

// The agents of one block. The waves come first, by their numbers.
class Ordering {
 public:
  explicit Ordering(unsigned waves);

  Accessor Wave(unsigned wave) const { return {wave, &clocks_[wave]}; }

  // Orders what all waves have done before what any does next. Transfers in flight stay so.
  void PassBarrier();

  // Puts what the wave has done into `object`, or takes over what others have put there.
  void Release(unsigned wave, Clock& object);
  void Acquire(unsigned wave, const Clock& object) { clocks_[wave].Join(object); }

  // The executor makes a transfer at once, but as a new agent. So even its own wave races with it
  // until that has waited for it.
  Accessor StartTransfer(unsigned wave);

  // Adds a transfer to the open group of `owner`, which is a thread or a wave.
  void Count(Counter counter, unsigned owner, const Accessor& transfer);
  void CloseGroup(Counter counter, unsigned owner);
  // Orders all but the newest `in_flight` closed groups before what `wave` does next.
  void WaitForGroups(Counter counter, unsigned owner, unsigned wave, uint64_t in_flight);
  bool HasTransfersInFlight() const;

 private:
  // Each group is the clocks of its transfers. The last one is open.
  using Groups = std::deque<std::vector<const Clock*>>;

  Groups& GroupsOf(Counter counter, unsigned owner);

  const unsigned waves_;
  // A deque, because accessors point into it.
  std::deque<Clock> clocks_;
  std::map<std::pair<Counter, unsigned>, Groups> groups_;
};

}  // namespace kiln::executor

#endif  // KILN_TESTS_EXECUTOR_ORDERING_H_
