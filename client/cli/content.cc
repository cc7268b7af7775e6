#include "client/cli/content.h"

#include <algorithm>
#include <cstdint>
#include <string>

namespace kiln::cli {
namespace {

constexpr size_t kBlockBytes = 1 << 20;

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

// `block` as `form` has it written. The result can be in `buffer`.
std::string_view Convert(std::string_view block, Part::Form form, std::string& buffer) {
  if (form == Part::kAsItIs) return block;
  buffer.resize(block.size() * (form == Part::kHexadecimalDigits ? 2 : 1));
  if (form == Part::kHexadecimalDigits) {
    ToDigits(block, buffer.data());
  } else {
    std::ranges::transform(block, buffer.begin(), [](char c) {
      return static_cast<char>(c >= 'a' ? c - ('a' - 'A') : c);
    });
  }
  return buffer;
}

}  // namespace

size_t SizeOf(const Content& content) {
  size_t size = 0;
  for (const Part& part : content)
    size += part.bytes.size() * (part.form == Part::kHexadecimalDigits ? 2 : 1);
  return size;
}

bool WriteContent(const Content& content, const std::function<bool(std::string_view)>& write) {
  std::string buffer;
  for (const Part& part : content) {
    // A terminal must get text whole, since a block could end within a character.
    const size_t step =
        part.source == nullptr && part.form == Part::kAsItIs ? part.bytes.size() : kBlockBytes;
    for (size_t at = 0; at < part.bytes.size(); at += step) {
      const std::string_view block = part.bytes.substr(at, step);
      if (!write(Convert(block, part.form, buffer))) return false;
      if (part.source != nullptr) part.source->Release(block);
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
