#ifndef KILN_SERVER_POOL_FAIR_QUEUE_H_
#define KILN_SERVER_POOL_FAIR_QUEUE_H_

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace kiln {

// A round-robin queue of named FIFO lines, such as one for each client. A line whose first item is
// not `ready` is skipped, but keeps its place in the rotation. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  void Push(const std::string& line_name, Item item) {
    std::deque<Item>& line = lines_[line_name];
    if (line.empty()) turns_.push_back(line_name);
    line.push_back(std::move(item));
  }

  template <typename Predicate>
  bool CanPop(Predicate ready) const {
    return NextTurn(ready) != turns_.end();
  }

  template <typename Predicate>
  std::optional<Item> Pop(Predicate ready) {
    const auto turn = NextTurn(ready);
    if (turn == turns_.end()) return std::nullopt;
    const auto line = lines_.find(*turn);
    turns_.erase(turn);
    Item item = std::move(line->second.front());
    line->second.pop_front();
    if (line->second.empty()) {
      lines_.erase(line);
    } else {
      turns_.push_back(line->first);
    }
    return item;
  }

  template <typename Predicate>
  size_t Count(Predicate matches) const {
    size_t count = 0;
    for (const auto& [name, line] : lines_) count += std::ranges::count_if(line, matches);
    return count;
  }

 private:
  template <typename Predicate>
  auto NextTurn(Predicate ready) const {
    return std::ranges::find_if(
        turns_, [&](const std::string& name) { return ready(lines_.at(name).front()); });
  }

  std::unordered_map<std::string, std::deque<Item>> lines_;
  std::deque<std::string> turns_;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_FAIR_QUEUE_H_
