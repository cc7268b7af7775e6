// The functions in a stage's text, and which of them name which.
#ifndef KILN_SERVER_COMPILER_LOCATE_LISTING_H_
#define KILN_SERVER_COMPILER_LOCATE_LISTING_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace kiln {

enum class Syntax { kMlir, kLlvm, kPtx, kAmdgpu };

class Listing {
 public:
  struct Function {
    std::string_view name;
    // From its header to that of the next function.
    std::string_view text;
    bool is_kernel = false;
  };

  // `text` must outlive the listing.
  Listing(std::string_view text, Syntax syntax);

  // In the order of the text. One that is declared ahead appears twice.
  const std::vector<Function>& functions() const { return functions_; }

  // The function whose text holds `position`, or null.
  const Function* At(const char* position) const;

  // `start` and every function that it names, however indirectly.
  std::vector<const Function*> Reach(const Function& start) const;

  // Whether the function's name comes up again in what it reaches.
  bool IsRecursive(const Function& function) const;

 private:
  std::vector<const Function*> NamedBy(const Function& function) const;

  std::vector<Function> functions_;
  absl::flat_hash_map<std::string_view, std::vector<const Function*>> by_name_;
};

struct SourceLine {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

// What the last `.loc` before `offset` says, in PTX or AMDGPU assembly; line 0 if
// there is none at or after `limit`.
SourceLine LastLocDirective(std::string_view assembly, size_t limit, size_t offset);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_LISTING_H_
