#include "client/cli/worker_channel.h"

#include <google/protobuf/util/delimited_message_util.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <istream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/ascii.h"
#include "common/descriptor.h"

namespace kiln::cli {
namespace {

constexpr int kEnd = std::char_traits<char>::eof();

absl::Status Ended() { return absl::OutOfRangeError("no more requests"); }

absl::Status Malformed(const std::string& detail) {
  return absl::InvalidArgumentError("standard input is not Bazel's worker protocol: " + detail);
}

}  // namespace

absl::StatusOr<WorkRequest> WorkerChannel::Read() {
  if (!json_) json_ = StartsAsJson();
  return *json_ ? ReadJson() : ReadProto();
}

void WorkerChannel::Write(const WorkResponse& response) const {
  std::ostringstream bytes;
  if (*json_) {
    nlohmann::json json = {{"exitCode", response.exit_code()},
                           {"output", response.output()},
                           {"requestId", response.request_id()}};
    if (response.was_cancelled()) json["wasCancelled"] = true;
    bytes << json << '\n';
  } else {
    google::protobuf::util::SerializeDelimitedToOstream(response, &bytes);
  }
  WriteAll(output_, bytes.view());
}

// Reads no more input than necessary, because Bazel may send nothing further until it has a
// response.
WorkerChannel::int_type WorkerChannel::Peek(size_t ahead) {
  while (static_cast<size_t>(egptr() - gptr()) <= ahead) {
    std::array<char, 1 << 16> block;
    const ssize_t size = TEMP_FAILURE_RETRY(read(input_, block.data(), block.size()));
    if (size <= 0) return kEnd;
    buffer_.erase(0, gptr() - eback()).append(block.data(), size);
    setg(buffer_.data(), buffer_.data(), buffer_.data() + buffer_.size());
  }
  return traits_type::to_int_type(gptr()[ahead]);
}

// A binary request of 123 bytes also starts with "{\n", its length and first tag. So also look for
// a quoted key, which only JSON has.
bool WorkerChannel::StartsAsJson() {
  if (Peek(0) != '{') return false;
  size_t at = 1;
  while (absl::ascii_isspace(Peek(at))) ++at;
  if (Peek(at) == '}') return true;
  if (Peek(at++) != '"') return false;
  while (absl::ascii_isalpha(Peek(at)) || Peek(at) == '_') ++at;
  return Peek(at) == '"';
}

absl::StatusOr<WorkRequest> WorkerChannel::ReadJson() {
  std::istream stream(this);
  if ((stream >> std::ws).eof()) return Ended();
  WorkRequest request;
  try {
    nlohmann::json json;
    stream >> json;
    for (const std::string& argument : json.value("arguments", std::vector<std::string>())) {
      request.add_arguments(argument);
    }
    // Protobuf's JSON has two spellings of each name.
    request.set_request_id(json.value("requestId", json.value("request_id", 0)));
    request.set_sandbox_dir(json.value("sandboxDir", json.value("sandbox_dir", "")));
    request.set_cancel(json.value("cancel", false));
  } catch (const nlohmann::json::exception& error) {
    return Malformed(error.what());
  }
  return request;
}

absl::StatusOr<WorkRequest> WorkerChannel::ReadProto() {
  if (Peek(0) == kEnd) return Ended();
  int size = 0;
  for (int shift = 0, byte = 0x80; (byte & 0x80) != 0; shift += 7) {
    byte = sbumpc();
    if (byte == kEnd || shift > 21) return Malformed("a request has no valid length");
    size |= (byte & 0x7F) << shift;
  }
  WorkRequest request;
  if ((size > 0 && Peek(size - 1) == kEnd) || !request.ParseFromArray(gptr(), size)) {
    return Malformed("a request is cut short or corrupt");
  }
  gbump(size);
  return request;
}

}  // namespace kiln::cli
