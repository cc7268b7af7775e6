#ifndef KILN_SERVER_POOL_FAIR_QUEUE_H_
#define KILN_SERVER_POOL_FAIR_QUEUE_H_

#include <deque>
#include <string>
#include <unordered_map>
#include <utility>

namespace kiln {

// First in, first out for each client, and clients take turns. Not thread-safe.
template <typename Item>
class FairQueue {
 public:
  bool empty() const { return turns_.empty(); }

  void Push(const std::string& client, Item item) {
    std::deque<Item>& line = lines_[client];
    if (line.empty()) turns_.push_back(client);
    line.push_back(std::move(item));
  }

  // The queue must not be empty.
  Item Pop() {
    const auto line = lines_.find(turns_.front());
    turns_.pop_front();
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
    for (const auto& [client, line] : lines_) {
      for (const Item& item : line) count += matches(item);
    }
    return count;
  }

 private:
  std::unordered_map<std::string, std::deque<Item>> lines_;
  std::deque<std::string> turns_;
};

}  // namespace kiln

#endif  // KILN_SERVER_POOL_FAIR_QUEUE_H_
