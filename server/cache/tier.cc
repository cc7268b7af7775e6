#include "server/cache/tier.h"

#include <sched.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "server/base/log.h"

namespace kiln {
namespace {

// A record consists of this line, a SHA-256 digest over the key and the entry, and the entry.
constexpr std::string_view kFormat = "kiln entry 1\n";

constexpr size_t kMaxBatchBytes = size_t{1} << 20;
constexpr size_t kMaxBatchEntries = 64;
// Beyond this many queued bytes, writes are dropped.
constexpr size_t kMaxQueuedBytes = size_t{64} << 20;
constexpr Seconds kFirstRetry{0.25};
constexpr Seconds kMaxRetry{4};
constexpr Seconds kFlushTime{10};
constexpr Seconds kLogInterval{10};

std::string EncodeRecord(const Key& key, const cache::Entry& entry) {
  const std::string payload = entry.SerializeAsString();
  return std::string(kFormat).append(Sha256({key, payload})).append(payload);
}

EntryPtr DecodeRecord(const Key& key, std::string_view record) {
  if (!record.starts_with(kFormat) || record.size() < kFormat.size() + key.size()) return nullptr;
  const std::string_view digest = record.substr(kFormat.size(), key.size());
  const std::string_view payload = record.substr(kFormat.size() + key.size());
  auto entry = std::make_shared<cache::Entry>();
  const bool valid = digest == Sha256({key, payload}) &&
                     entry->ParseFromArray(payload.data(), static_cast<int>(payload.size()));
  return valid ? entry : nullptr;
}

}  // namespace

Tier::Tier(std::string name, std::unique_ptr<Store> store, Seconds pause)
    : name_(std::move(name)),
      store_(std::move(store)),
      pause_(pause),
      writer_([this] { WriteBehind(); }) {}

void Tier::Flush() {
  {
    Lock lock(mutex_);
    stop_by_ = After(kFlushTime);
  }
  wake_.notify_one();
  if (writer_.joinable()) writer_.join();
}

EntryPtr Tier::Get(const Key& key) {
  if (!available_) return nullptr;
  const absl::StatusOr<std::optional<std::string>> record = store_->Get(key);
  Report(record.status());
  if (!record.ok() || !record->has_value()) return nullptr;
  EntryPtr entry = DecodeRecord(key, **record);
  // There is no need to delete the record: the compile that follows this miss overwrites it.
  if (!entry) Report(absl::DataLossError("an entry is corrupt"));
  return entry;
}

void Tier::Put(const Key& key, EntryPtr entry) {
  const size_t bytes = entry->ByteSizeLong() + sizeof(Pending) + sizeof(cache::Entry);
  if (bytes > kMaxRecordBytes) return;
  Lock lock(mutex_);
  if (queued_bytes_ > kMaxQueuedBytes) {
    ++errors_;
    return;
  }
  queue_.push_back({key, std::move(entry), bytes});
  queued_bytes_ += bytes;
  if (waiting_) wake_.notify_one();
}

absl::Status Tier::Clear() {
  Lock writing(writing_);
  {
    Lock lock(mutex_);
    queue_.clear();
    queued_bytes_ = 0;
  }
  return store_->Clear();
}

void Tier::Describe(v1::CacheStatus& status) {
  if (available_) store_->Describe(status);
  status.set_errors(errors_);
}

void Tier::WriteBehind() {
  // With SCHED_BATCH, waking this thread does not preempt a thread that is about to send a reply.
  const sched_param priority{};
  sched_setscheduler(0, SCHED_BATCH, &priority);
  // Open the store before the first request needs it, so that a misconfiguration is logged early.
  Probe();
  Seconds retry = kFirstRetry;
  while (AwaitWork(After(available_ ? pause_ : retry))) {
    if (available_) {
      WriteBatch();
      if (available_) retry = kFirstRetry;
    } else {
      Probe();
      retry = std::min(2 * retry, kMaxRetry);
    }
  }
}

bool Tier::AwaitWork(Clock::time_point not_before) {
  constexpr Clock::time_point kNever = Clock::time_point::max();
  Lock lock(mutex_);
  const bool backlog =
      available_ && (queue_.size() >= kMaxBatchEntries || queued_bytes_ >= kMaxBatchBytes);
  while (!backlog && stop_by_ == kNever && lock.WaitUntil(wake_, not_before)) {
  }
  waiting_ = true;
  while (stop_by_ == kNever && queue_.empty() && available_) lock.Wait(wake_);
  waiting_ = false;
  return stop_by_ == kNever || (available_ && !queue_.empty() && Clock::now() < stop_by_);
}

void Tier::WriteBatch() {
  Lock writing(writing_);
  std::vector<Pending> batch;
  {
    Lock lock(mutex_);
    size_t bytes = 0;
    while (!queue_.empty() && bytes < kMaxBatchBytes && batch.size() < kMaxBatchEntries) {
      bytes += batch.emplace_back(std::move(queue_.front())).bytes;
      queue_.pop_front();
    }
    queued_bytes_ -= bytes;
  }
  std::vector<Record> records;
  records.reserve(batch.size());
  for (const Pending& item : batch)
    records.push_back({item.key, EncodeRecord(item.key, *item.entry)});
  Report(store_->Put(records));
}

void Tier::Probe() {
  const absl::Status status = store_->Get(Sha256({"probe"})).status();
  Report(status);
  if (!absl::IsUnavailable(status) && !available_.exchange(true)) {
    Log(Level::kInfo, "cache is back", {{"tier", name_}});
  }
}

void Tier::Report(const absl::Status& status) {
  if (status.ok()) return;
  ++errors_;
  {
    Lock lock(mutex_);
    if (absl::IsUnavailable(status) && available_.exchange(false)) wake_.notify_one();
    if (Clock::now() < next_log_time_) return;
    next_log_time_ = After(kLogInterval);
  }
  Log(Level::kWarning, "cache error", {{"tier", name_}, {"error", std::string(status.message())}});
}

}  // namespace kiln
