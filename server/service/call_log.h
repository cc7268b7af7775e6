// Collects the fields of the log line for one compile call. Not thread-safe.
#ifndef KILN_SERVER_SERVICE_CALL_LOG_H_
#define KILN_SERVER_SERVICE_CALL_LOG_H_

#include <cstdint>
#include <set>
#include <string>

#include "kiln/v1/kiln.pb.h"
#include "server/base/mutex.h"
#include "server/service/metrics.h"

namespace kiln {

class CallLog {
 public:
  void NoteRequest(const v1::CompileRequest& request);
  void NoteTarget(const std::string& target);
  void NoteResponse(const v1::CompileResponse& response);
  void NoteRefusal(const std::string& reason) { reason_ = reason; }

  void Write(const std::string& id, const std::string& client, Ending ending,
             Seconds elapsed) const;

 private:
  std::string input_;
  std::set<std::string> chips_;
  int64_t compiled_ = 0;
  int64_t cached_ = 0;
  std::string stages_;
  // The stage of the first error. The error's message is not logged, because it could quote the
  // input.
  std::string failed_stage_;
  std::string reason_;
};

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_CALL_LOG_H_
