#include "server/pool/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <span>
#include <utility>
#include <vector>

namespace kiln {
namespace {

struct Header {
  FrameKind kind;
  uint32_t size;
};

// Protobuf's own limit.
constexpr size_t kMaxPayloadBytes = INT_MAX;

}  // namespace

Channel::Channel(int socket, Waiter wait)
    : socket_(socket), wait_(std::move(wait)), flags_(wait_ ? MSG_DONTWAIT : 0) {}

bool Channel::MayRetry(short events) {
  return errno == EINTR || (errno == EAGAIN && wait_ && wait_(events));
}

bool Channel::Send(FrameKind kind, std::initializer_list<std::string_view> parts) {
  Header header{kind, 0};
  std::vector<iovec> pieces = {{&header, sizeof header}};
  size_t size = 0;
  for (const std::string_view part : parts) {
    pieces.push_back({const_cast<char*>(part.data()), part.size()});
    size += part.size();
  }
  if (size > kMaxPayloadBytes) return false;
  header.size = size;
  for (std::span<iovec> left = pieces; !left.empty();) {
    const msghdr message{.msg_iov = left.data(), .msg_iovlen = left.size()};
    const ssize_t sent = sendmsg(socket_, &message, flags_ | MSG_NOSIGNAL);
    if (sent < 0) {
      if (!MayRetry(POLLOUT)) return false;
      continue;
    }
    size_t done = sent;
    for (; !left.empty() && done >= left[0].iov_len; left = left.subspan(1)) {
      done -= left[0].iov_len;
    }
    if (done > 0) left[0] = {static_cast<char*>(left[0].iov_base) + done, left[0].iov_len - done};
  }
  return true;
}

bool Channel::Read(char* data, size_t size) {
  while (size > 0) {
    const ssize_t got = recv(socket_, data, size, flags_);
    if (got > 0) {
      data += got;
      size -= got;
    } else if (got == 0 || !MayRetry(POLLIN)) {
      return false;
    }
  }
  return true;
}

std::optional<Frame> Channel::Receive() {
  // Always call the waiter first, so that the deadline is checked even if the peer sends frames
  // without pause.
  if (wait_ && !wait_(POLLIN)) return std::nullopt;
  Header header{};
  if (!Read(reinterpret_cast<char*>(&header), sizeof header)) return std::nullopt;
  if (header.size > kMaxPayloadBytes) return std::nullopt;
  Frame frame{header.kind, {}};
  // Grow the buffer as bytes arrive, so that a false size in the header cannot exhaust memory.
  while (frame.payload.size() < header.size) {
    const size_t have = frame.payload.size();
    frame.payload.resize(std::min<size_t>(header.size, std::max<size_t>(4 * have, 4 << 20)));
    if (!Read(frame.payload.data() + have, frame.payload.size() - have)) return std::nullopt;
  }
  return frame;
}

}  // namespace kiln
