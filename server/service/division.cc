#include "server/service/division.h"

#include <utility>

#include "server/service/explain.h"

namespace kiln {

Division::Division(Dispatcher& dispatcher, JobContext context, task::Unit unit,
                   task::TaskResult divided, std::function<void(Product)> done)
    : dispatcher_(dispatcher),
      context_(std::move(context)),
      done_(std::move(done)),
      piece_count_(divided.pieces_size()),
      parts_(piece_count_ + 1),
      timings_(divided.timings().begin(), divided.timings().end()),
      tainted_(divided.tainted()) {
  pieces_.Swap(divided.mutable_pieces());
  divided.clear_timings();
  *join_.mutable_unit() = std::move(unit);
  *join_.mutable_divided() = std::move(divided);
}

void Division::Start() {
  if (context_.piece_job.key.empty()) return RunPieces();
  // The caller is a pool thread. Cache lookups can block, and would leave its worker idle.
  context_.post([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->RunPieces();
  });
}

void Division::RunPieces() {
  // Other requests can share a piece, so its context must not refer to this request's hooks.
  const JobContext context = {.job = context_.piece_job, .client = context_.client};
  size_t index = 0;
  for (task::Piece& piece : pieces_) {
    task::Task task;
    if (context_.explain) {
      *task.mutable_piece() = piece;
    } else {
      task.mutable_piece()->Swap(&piece);
    }
    if (!KeepTicket(
            index, dispatcher_.RunCached(context, task.SerializeAsString(), WhenFinished(index)))) {
      return;
    }
    ++index;
  }
}

void Division::RunJoin(const task::Task& task) {
  // The Join needs no key, because identical units already share this division and the caller
  // caches the result.
  KeepTicket(piece_count_,
             dispatcher_.Run(context_, task.SerializeAsString(), {}, WhenFinished(piece_count_)));
}

bool Division::KeepTicket(size_t index, std::shared_ptr<Dispatcher::Ticket> ticket) {
  Lock lock(mutex_);
  if (parts_.empty()) return false;
  if (!ticket || parts_[index].result) return true;
  for (const std::string& client : clients_) ticket->QueueFor(client);
  parts_[index].ticket = std::move(ticket);
  return true;
}

Dispatcher::Callback Division::WhenFinished(size_t index) {
  return [weak = weak_from_this(), index](const Product& product) {
    if (const auto self = weak.lock()) self->OnFinished(index, product);
  };
}

void Division::OnFinished(size_t index, const Product& product) {
  task::Task join;
  Product whole;
  {
    Lock lock(mutex_);
    if (parts_.empty()) return;
    parts_[index] = {.result = product.entry};
    timings_.insert(timings_.end(), product.timings.begin(), product.timings.end());
    explained_[index] = product.inner_keys;
    if (context_.explain && !product.key.empty()) {
      explained_[index].push_back(ExplainKey("piece", product.key, product.tier,
                                             "toolchain and limits", context_.piece_job.key,
                                             pieces_[static_cast<int>(index)]));
    }
    tainted_ |= product.result().tainted();
    if (index == piece_count_ || product.result().outcome() == v1::OUTCOME_LIMIT) {
      whole = TakeUnitProduct(product);
    } else if (++finished_ == piece_count_) {
      join = TakeJoinTask();
    }
  }
  if (join.has_join()) RunJoin(join);
  if (whole.entry) done_(std::move(whole));
}

task::Task Division::TakeJoinTask() {
  for (size_t i = 0; i < piece_count_; ++i) *join_.add_pieces() = parts_[i].result->result();
  task::Task task;
  task.mutable_join()->Swap(&join_);
  return task;
}

Product Division::TakeUnitProduct(const Product& last) {
  parts_.clear();
  auto entry = std::make_shared<cache::Entry>(*last.entry);
  entry->set_seconds(TotalSeconds(timings_));
  if (tainted_) entry->mutable_result()->set_tainted(true);
  Product whole = {.entry = std::move(entry), .timings = std::move(timings_)};
  for (const auto& [index, keys] : explained_)
    whole.inner_keys.insert(whole.inner_keys.end(), keys.begin(), keys.end());
  return whole;
}

void Division::QueueFor(const std::string& client) {
  Lock lock(mutex_);
  clients_.insert(client);
  for (const Part& part : parts_) {
    if (part.ticket) part.ticket->QueueFor(client);
  }
}

std::string_view Division::stage() const {
  Lock lock(mutex_);
  for (const Part& part : parts_) {
    if (part.ticket && part.ticket->stage() != "queue") return part.ticket->stage();
  }
  return "queue";
}

}  // namespace kiln
