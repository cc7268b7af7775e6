#include "tests/executor/ordering.h"

#include <algorithm>

namespace kiln::executor {

void Clock::Advance(unsigned agent) {
  times_.resize(std::max<size_t>(times_.size(), agent + 1));
  ++times_[agent];
}

void Clock::Join(const Clock& other) {
  times_.resize(std::max(times_.size(), other.times_.size()));
  for (size_t i = 0; i < other.times_.size(); ++i) times_[i] = std::max(times_[i], other.times_[i]);
}

Ordering::Ordering(unsigned waves) : waves_(waves), clocks_(waves) {
  for (unsigned wave = 0; wave < waves; ++wave) clocks_[wave].Advance(wave);
}

void Ordering::PassBarrier() {
  Clock all;
  for (unsigned wave = 0; wave < waves_; ++wave) Release(wave, all);
  for (unsigned wave = 0; wave < waves_; ++wave) Acquire(wave, all);
}

void Ordering::Release(unsigned wave, Clock& object) {
  object.Join(clocks_[wave]);
  clocks_[wave].Advance(wave);
}

Accessor Ordering::StartTransfer(unsigned wave) {
  const auto agent = static_cast<unsigned>(clocks_.size());
  Clock& clock = clocks_.emplace_back();
  Release(wave, clock);
  clock.Advance(agent);
  return {agent, &clock};
}

Ordering::Groups& Ordering::GroupsOf(Counter counter, unsigned owner) {
  return groups_.try_emplace({counter, owner}, 1).first->second;
}

void Ordering::Count(Counter counter, unsigned owner, const Accessor& transfer) {
  GroupsOf(counter, owner).back().push_back(transfer.clock);
}

void Ordering::CloseGroup(Counter counter, unsigned owner) {
  GroupsOf(counter, owner).emplace_back();
}

void Ordering::WaitForGroups(Counter counter, unsigned owner, unsigned wave, uint64_t in_flight) {
  for (Groups& groups = GroupsOf(counter, owner); groups.size() > in_flight + 1;
       groups.pop_front()) {
    for (const Clock* transfer : groups.front()) Acquire(wave, *transfer);
  }
}

bool Ordering::HasTransfersInFlight() const {
  return std::ranges::any_of(groups_, [](const auto& entry) {
    return std::ranges::any_of(entry.second, [](const auto& group) { return !group.empty(); });
  });
}

}  // namespace kiln::executor
