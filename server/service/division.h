// Finishes a unit that its Unit task has divided into pieces: compiles the pieces in parallel, then
// runs the Join task.
//
// Threading: a division has no thread, and all methods are thread-safe. Its mutex is taken before
// the dispatcher's. Destroying a division withdraws its tasks.
#ifndef KILN_SERVER_SERVICE_DIVISION_H_
#define KILN_SERVER_SERVICE_DIVISION_H_

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/base/mutex.h"
#include "server/service/dispatcher.h"

namespace kiln {

class Division : public std::enable_shared_from_this<Division> {
 public:
  // `divided` is the Unit task's result. `done` is called once, with no lock held, with the product
  // of the whole unit.
  Division(Dispatcher& dispatcher, JobContext context, task::Unit unit, task::TaskResult divided,
           std::function<void(Product)> done);

  void Start();

  // Like the methods of `Dispatcher::Ticket`, but for all of the division's tasks.
  void QueueFor(const std::string& client);
  std::string_view stage() const;

 private:
  // One task: a piece, or the Join.
  struct Part {
    // Null before the task is issued, and after it has finished.
    std::shared_ptr<Dispatcher::Ticket> ticket;
    EntryPtr result;
  };

  void RunPieces();
  void RunJoin(const task::Task& task);
  // Both take an index into `parts_`. `KeepTicket` returns false if the division has ended.
  bool KeepTicket(size_t index, std::shared_ptr<Dispatcher::Ticket> ticket);
  Dispatcher::Callback WhenFinished(size_t index);
  void OnFinished(size_t index, const Product& product);
  task::Task TakeJoinTask() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Product TakeUnitProduct(const Product& last) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Dispatcher& dispatcher_;
  const JobContext context_;
  const std::function<void(Product)> done_;
  const size_t piece_count_;
  // `RunPieces` moves the pieces' contents out, unless they are still needed to explain cache keys.
  google::protobuf::RepeatedPtrField<task::Piece> pieces_;

  mutable Mutex mutex_;
  task::Join join_ ABSL_GUARDED_BY(mutex_);
  // The pieces in order, then the Join. Empty once the division has ended.
  std::vector<Part> parts_ ABSL_GUARDED_BY(mutex_);
  size_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  // The explanations of the cache keys, by index into `parts_`.
  std::map<size_t, std::vector<v1::CacheKey>> explained_ ABSL_GUARDED_BY(mutex_);
  std::vector<v1::Timing> timings_ ABSL_GUARDED_BY(mutex_);
  // Set if any task's result was tainted, which taints the unit's result and keeps it out of the
  // cache. A piece's worker may have been killed by chance, and the Join then produces different
  // bytes than it normally would.
  bool tainted_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> clients_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_DIVISION_H_
