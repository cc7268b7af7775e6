// Follows mlir.llvm.org/docs/BytecodeFormat, and for attributes and types the builtin dialect's
// encoding. Each weight shrinks by a multiple of kAlignment, and each size that changes is written
// in as many bytes as before, so that whatever was aligned still is.
#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "client/cli/weights/weight.h"
#include "client/hex.h"
#include "common/ir_format.h"

namespace kiln::cli {
namespace {

constexpr size_t kAlignment = 4096;
// Room for a placeholder, which is then padded by less than kAlignment.
constexpr size_t kMinBytes = 2 * kAlignment;
static_assert(kMinBytes >= kMinWeightBytes);

enum SectionId : uint8_t {
  kStrings = 0,
  kDialects = 1,
  kEntries = 2,
  kEntrySizes = 3,
  kResources = 5,
  kResourceSizes = 6
};
constexpr uint8_t kSectionIsAligned = 0x80;
constexpr uint8_t kBlobResource = 0;
constexpr uint64_t kDenseAttribute = 18;
constexpr uint64_t kIntegerType = 0;
constexpr uint64_t kTensorType = 13;

// A variable-width integer, and where it is written.
struct Number {
  uint64_t value = 0;
  std::string_view place;
};

// Past the end of its bytes it gives zeros, and clears the flag that all readers share.
class Reader {
 public:
  Reader(std::string_view bytes, bool& intact) : rest_(bytes), intact_(intact) {}

  bool has_more() const { return intact_ && !rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) intact_ = false;
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint8_t Byte() {
    const std::string_view byte = Take(1);
    return byte.empty() ? 0 : byte[0];
  }

  // The zero bits at the low end of the first byte count the bytes that follow it.
  Number Placed() {
    const size_t width = rest_.empty() ? 1 : std::countr_zero(static_cast<uint8_t>(rest_[0])) + 1;
    Number number{.place = Take(width)};
    if (!intact_) return {};
    std::memcpy(&number.value, number.place.data() + (width > 8 ? 1 : 0),
                std::min<size_t>(width, 8));
    if (width <= 8) number.value >>= width;
    return number;
  }

  uint64_t Value() { return Placed().value; }

  // One that a placeholder could disturb counts as damage.
  uint64_t Alignment() {
    const uint64_t alignment = Value();
    if (std::has_single_bit(alignment) && alignment <= kAlignment) return alignment;
    intact_ = false;
    return 1;
  }

  void SkipPadding(uint64_t alignment, std::string_view file) {
    Take(static_cast<uint64_t>(file.data() - rest_.data()) % alignment);
  }

 private:
  std::string_view rest_;
  bool& intact_;
};

struct Section {
  std::string_view data;
  Number size;
};

// An attribute or a type.
struct Entry {
  // Empty unless the builtin dialect has encoded it.
  std::string_view builtin;
  // Its size, doubled, plus one if it is encoded and not text.
  Number size;
};

struct TensorType {
  std::string text;
  size_t element_bytes = 0;
  // 0 for a type that is not understood.
  size_t bytes = 0;
};

class Abridger {
 public:
  explicit Abridger(std::string_view bytecode) : bytecode_(bytecode) {}

  Abridgement Run() && {
    Reader file = Read(bytecode_.substr(kMlirBytecodeMagic.size()));
    if (const uint64_t version = file.Value(); version < 5 || version > 6) return {};
    while (file.has_more() && file.Byte() != 0) continue;  // The producer's name.
    while (file.has_more()) {
      const uint8_t id = file.rest()[0] & ~kSectionIsAligned;
      if (!sections_.emplace(id, ReadSection(file)).second) return {};
    }
    TakeAttributes();
    TakeBlobs();
    if (!intact_ || result_.weights.empty()) return {};
    const char* next = bytecode_.data();
    for (const auto& [start, edit] : edits_) {
      result_.source.append(next, start).append(edit.replacement);
      next = start + edit.size;
    }
    result_.source.append(next, bytecode_.data() + bytecode_.size());
    return std::move(result_);
  }

 private:
  struct Edit {
    size_t size;
    std::string replacement;
  };

  Reader Read(std::string_view bytes) { return {bytes, intact_}; }

  Section ReadSection(Reader& reader) const {
    const bool aligned = (reader.Byte() & kSectionIsAligned) != 0;
    const Number size = reader.Placed();
    if (aligned) reader.SkipPadding(reader.Alignment(), bytecode_);
    return {reader.Take(size.value), size};
  }

  void Rewrite(const Number& number, uint64_t value) {
    if (!intact_) return;
    const size_t width = number.place.size();
    std::string bytes(width, '\0');
    if (width <= 8) value = (value << width) | (uint64_t{1} << (width - 1));
    std::memcpy(&bytes[width > 8 ? 1 : 0], &value, std::min<size_t>(width, 8));
    edits_[number.place.data()] = {width, std::move(bytes)};
  }

  // Gives the number of bytes saved.
  size_t Replace(SectionId id, std::string_view bytes, const std::string& replacement) {
    edits_[bytes.data()] = {bytes.size(), replacement};
    const size_t saved = bytes.size() - replacement.size();
    Number& size = sections_[id].size;
    size.value -= saved;
    Rewrite(size, size.value);
    return saved;
  }

  // The number by which entries refer to the builtin dialect.
  uint64_t FindBuiltinDialect() {
    // The lengths come first, from the last string to the first, and include a NUL.
    Reader table = Read(sections_[kStrings].data);
    std::vector<uint64_t> lengths;
    for (uint64_t left = table.Value(); left > 0 && intact_; --left)
      lengths.push_back(table.Value());
    std::vector<std::string_view> strings;
    for (; !lengths.empty(); lengths.pop_back()) strings.push_back(table.Take(lengths.back()));

    Reader dialects = Read(sections_[kDialects].data);
    for (uint64_t i = 0, count = dialects.Value(); i < count && intact_; ++i) {
      const uint64_t name = dialects.Value();
      if (name / 2 < strings.size() && strings[name / 2] == std::string_view("builtin\0", 8))
        return i;
      if (name % 2 != 0) ReadSection(dialects);  // The dialect's version.
    }
    return UINT64_MAX;
  }

  TensorType ReadTensorType(uint64_t index, std::span<const Entry> types) {
    if (index >= types.size() || types[index].builtin.empty()) return {};
    Reader tensor = Read(types[index].builtin);
    if (tensor.Value() != kTensorType) return {};
    std::string shape;
    size_t elements = 1;
    for (uint64_t rank = tensor.Value(); rank > 0 && intact_; --rank) {
      // The low bit is the sign.
      const uint64_t size = tensor.Value();
      if (size % 2 != 0 || __builtin_mul_overflow(elements, size / 2, &elements)) return {};
      absl::StrAppend(&shape, size / 2, "x");
    }
    index = tensor.Value();
    if (index >= types.size() || types[index].builtin.empty() || elements > bytecode_.size())
      return {};
    Reader element = Read(types[index].builtin);
    std::map<uint64_t, std::pair<std::string, size_t>> known = {
        {3, {"bf", 16}}, {4, {"f", 16}}, {5, {"f", 32}}, {6, {"f", 64}}};
    const uint64_t code = element.Value();
    if (code == kIntegerType) {
      const uint64_t width_and_sign = element.Value();
      const uint64_t sign = width_and_sign % 4;
      known[code] = {sign == 0 ? "i" : sign == 1 ? "si" : "ui", width_and_sign / 4};
    }
    if (tensor.has_more() || element.has_more()) return {};
    const auto& [prefix, bits] = known[code];
    if (bits < 8 || bits > 64 || !std::has_single_bit(bits)) return {};
    return {absl::StrCat("tensor<", shape, prefix, bits, ">"), bits / 8, elements * (bits / 8)};
  }

  void TakeAttributes() {
    const uint64_t builtin = FindBuiltinDialect();
    Reader sizes = Read(sections_[kEntrySizes].data);
    Reader data = Read(sections_[kEntries].data);
    const uint64_t attributes = sizes.Value();
    sizes.Value();  // The number of types, which follow the attributes.
    std::vector<Entry> entries;
    while (sizes.has_more()) {
      const bool is_builtin = sizes.Value() == builtin;
      for (uint64_t left = sizes.Value(); left > 0 && intact_; --left) {
        const Number size = sizes.Placed();
        const std::string_view bytes = data.Take(size.value / 2);
        entries.push_back({is_builtin && size.value % 2 != 0 ? bytes : "", size});
      }
    }
    if (attributes > entries.size()) return;
    for (const Entry& attribute : std::span(entries).first(attributes)) {
      if (attribute.builtin.size() >= kMinBytes)
        TakeDense(attribute, std::span(entries).subspan(attributes));
    }
  }

  // The placeholder is written as text, which bytecode allows for any attribute.
  void TakeDense(const Entry& attribute, std::span<const Entry> types) {
    Reader dense = Read(attribute.builtin);
    if (dense.Value() != kDenseAttribute) return;
    const TensorType type = ReadTensorType(dense.Value(), types);
    const std::string_view bytes = dense.Take(dense.Value());
    const std::string placeholder = DensePlaceholder(result_.weights.size());
    const std::string ending = ":" + type.text + '\0';
    const size_t length = placeholder.size() + ending.size();
    if (dense.has_more() || bytes.empty() || bytes.size() != type.bytes || length > kAlignment)
      return;
    // If all elements are equal, MLIR prints only one.
    if (bytes.starts_with(bytes.substr(type.element_bytes))) return;
    const std::string padding((attribute.builtin.size() - length) % kAlignment, ' ');
    Replace(kEntries, attribute.builtin, placeholder + padding + ending);
    Rewrite(attribute.size, 2 * (length + padding.size()));
    result_.weights.push_back(
        {placeholder, {{"dense<\"0x"}, {bytes, Part::kHexadecimalDigits}, {"\">"}}});
  }

  void TakeBlobs() {
    Reader sizes = Read(sections_[kResourceSizes].data);
    Reader data = Read(sections_[kResources].data);
    if (sizes.has_more()) sizes.Value();  // How many of the groups belong to no dialect.
    while (sizes.has_more()) {
      sizes.Value();  // The group's name or dialect.
      for (uint64_t left = sizes.Value(); left > 0 && intact_; --left) {
        sizes.Value();  // The resource's name.
        const Number size = sizes.Placed();
        const std::string_view resource = data.Take(size.value);
        if (sizes.Byte() == kBlobResource && !resource.empty()) TakeBlob(resource, size);
      }
    }
  }

  void TakeBlob(std::string_view resource, const Number& resource_size) {
    Reader blob = Read(resource);
    const uint64_t alignment = blob.Alignment();
    const Number size = blob.Placed();
    blob.SkipPadding(alignment, bytecode_);
    const std::string_view bytes = blob.Take(size.value);
    if (bytes.size() < kMinBytes) return;
    std::string digits = WeightTag(result_.weights.size());
    digits.append(2 * ((bytes.size() - digits.size() / 2) % kAlignment), '0');
    const size_t saved = Replace(kResources, bytes, HexToBytes(digits));
    Rewrite(size, size.value - saved);
    Rewrite(resource_size, resource_size.value - saved);
    result_.weights.push_back({digits, {{bytes, Part::kHexadecimalDigits}}});
  }

  const std::string_view bytecode_;
  bool intact_ = true;
  std::map<uint8_t, Section> sections_;
  // By where in the bytecode each starts.
  std::map<const char*, Edit> edits_;
  Abridgement result_;
};

}  // namespace

Abridgement AbridgeBytecode(std::string_view bytecode) { return Abridger(bytecode).Run(); }

}  // namespace kiln::cli
