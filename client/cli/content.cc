#include "client/cli/content.h"

#include <cstdint>
#include <string>

namespace kiln::cli {
namespace {

constexpr size_t kBlockBytes = 128 << 10;

// Arithmetic in place of a table, so that the compiler vectorizes it.
void ToDigits(std::string_view bytes, char* digits) {
  const auto digit = [](uint8_t value) {
    return static_cast<char>(value + (value < 10 ? '0' : 'A' - 10));
  };
  for (const uint8_t byte : bytes) {
    *digits++ = digit(byte >> 4);
    *digits++ = digit(byte & 15);
  }
}

}  // namespace

size_t SizeOf(const Content& content) {
  size_t size = 0;
  for (const Part& part : content) size += part.bytes.size() * (part.as_digits ? 2 : 1);
  return size;
}

bool WriteContent(const Content& content, const std::function<bool(std::string_view)>& write) {
  std::string digits;
  for (const Part& part : content) {
    if (!part.as_digits && !write(part.bytes)) return false;
    for (size_t at = 0; part.as_digits && at < part.bytes.size(); at += kBlockBytes) {
      const std::string_view block = part.bytes.substr(at, kBlockBytes);
      digits.resize(2 * block.size());
      ToDigits(block, digits.data());
      if (!write(digits)) return false;
    }
  }
  return true;
}

std::string Joined(const Content& content) {
  std::string whole;
  whole.reserve(SizeOf(content));
  WriteContent(content, [&](std::string_view block) {
    whole += block;
    return true;
  });
  return whole;
}

}  // namespace kiln::cli
