#include "server/service/admission.h"

namespace kiln {

Admission::Verdict Admission::Enter(const std::string& client) {
  Lock lock(mutex_);
  if (closed_) return Verdict::kClosed;
  const auto known = clients_.find(client);
  const uint32_t held = known == clients_.end() ? 0 : known->second.requests;
  if (held >= limit_.requests - total_.requests) return Verdict::kBusy;
  ++clients_[client].requests;
  ++total_.requests;
  return Verdict::kAdmitted;
}

bool Admission::Reserve(const std::string& client, uint64_t bytes) {
  Lock lock(mutex_);
  Load& own = clients_[client];
  // An idle server accepts a request of any size. Otherwise a client would retry an oversized
  // request forever.
  if (total_.bytes > 0 && total_.bytes + own.bytes + bytes > limit_.bytes) return false;
  own.bytes += bytes;
  total_.bytes += bytes;
  return true;
}

void Admission::Charge(const std::string& client, int64_t bytes) {
  Lock lock(mutex_);
  clients_[client].bytes += bytes;
  total_.bytes += bytes;
}

void Admission::Leave(const std::string& client, uint64_t bytes) {
  Lock lock(mutex_);
  const auto own = clients_.find(client);
  own->second.bytes -= bytes;
  total_.bytes -= bytes;
  if (--own->second.requests == 0) clients_.erase(own);
  if (--total_.requests > 0) return;
  last_left_ = Clock::now();
  emptied_.notify_all();
}

void Admission::Close() {
  Lock lock(mutex_);
  closed_ = true;
}

void Admission::StartIdleClock() {
  Lock lock(mutex_);
  last_left_ = Clock::now();
}

bool Admission::CloseIfIdleFor(Seconds time) {
  Lock lock(mutex_);
  closed_ |= total_.requests == 0 && Clock::now() - last_left_ >= time;
  return closed_;
}

bool Admission::closed() const {
  Lock lock(mutex_);
  return closed_;
}

bool Admission::AwaitEmpty(Clock::time_point deadline) {
  Lock lock(mutex_);
  while (total_.requests > 0 && lock.WaitUntil(emptied_, deadline)) {
  }
  return total_.requests == 0;
}

Load Admission::load() const {
  Lock lock(mutex_);
  return total_;
}

}  // namespace kiln
