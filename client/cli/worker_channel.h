#ifndef KILN_CLIENT_CLI_WORKER_CHANNEL_H_
#define KILN_CLIENT_CLI_WORKER_CHANNEL_H_

#include <optional>
#include <streambuf>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/worker_protocol.pb.h"

namespace kiln::cli {

// Reads Bazel's requests and writes the responses, as length-prefixed protos or as
// JSON. Bazel does not say which it speaks, so the first request decides.
// One thread can read while another writes.
class WorkerChannel : private std::streambuf {
 public:
  WorkerChannel(int input, int output) : input_(input), output_(output) {}

  // OUT_OF_RANGE at the end of the input.
  absl::StatusOr<WorkRequest> Read();
  void Write(const WorkResponse& response) const;

 private:
  int_type underflow() override { return Peek(0); }
  int_type Peek(size_t ahead);
  bool StartsAsJson();
  absl::StatusOr<WorkRequest> ReadJson();
  absl::StatusOr<WorkRequest> ReadProto();

  const int input_;
  const int output_;
  std::string buffer_;
  std::optional<bool> json_;
};

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_WORKER_CHANNEL_H_
