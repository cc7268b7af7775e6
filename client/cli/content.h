// The content of an output, in parts that need not be joined in memory.
#ifndef KILN_CLIENT_CLI_CONTENT_H_
#define KILN_CLIENT_CLI_CONTENT_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/source.h"

namespace kiln::cli {

struct Part {
  enum Form { kAsItIs, kHexadecimalDigits, kUpperCase };

  std::string_view bytes;
  // How the bytes are written. Digits are in upper case.
  Form form = kAsItIs;
  // The input that may hold the bytes, whose memory is released as they are written.
  const Source* source = nullptr;
};

using Content = std::vector<Part>;

size_t SizeOf(const Content& content);

// Hands `content` to `write` a block at a time. Stops and gives false if `write` does.
bool WriteContent(const Content& content, const std::function<bool(std::string_view)>& write);

std::string Joined(const Content& content);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_CONTENT_H_
