// An index of the functions and lines in a stage's textual output.
#ifndef KILN_SERVER_COMPILER_LOCATE_LISTING_H_
#define KILN_SERVER_COMPILER_LOCATE_LISTING_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

enum class Syntax { kMlir, kLlvm, kPtx, kAmdgpu };

// kPtx or kAmdgpu.
Syntax SyntaxOfAssembly(std::string_view text);

// A `line` of 0 means that the position is unknown.
struct SourceLine {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

class Listing {
 public:
  struct Function {
    std::string_view name;
    // The text from the function's header to its end. In AMDGPU assembly it includes the resource
    // figures that follow the code.
    std::string_view text;
    bool is_kernel = false;
  };

  // `text` must outlive the listing.
  Listing(std::string_view text, Syntax syntax);

  // The definitions, in the order of the text.
  const std::vector<Function>& functions() const { return functions_; }

  // The function whose text holds `position`, or null.
  const Function* At(const char* position) const;

  // Returns the offset of a line, counted from 1, or nullopt if the text has fewer lines.
  std::optional<size_t> OffsetOfLine(size_t line) const;

  // Returns the source position in the last `.loc` directive before `offset` in the same function.
  // Only for PTX and AMDGPU assembly.
  SourceLine SourceAt(size_t offset) const;

  std::string_view text() const { return text_; }

 private:
  std::string_view text_;
  std::vector<Function> functions_;
  // Both are filled when they are first needed.
  mutable std::vector<size_t> line_offsets_;
  mutable std::map<std::string, std::string> files_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LISTING_H_
