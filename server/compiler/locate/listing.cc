#include "server/compiler/locate/listing.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "server/compiler/locate/ptx_syntax.h"

namespace kiln {
namespace {

#define KILN_NAME R"re(("[^"\n]*"|[\w$.-]+))re"

std::string_view View(re2::StringPiece piece) { return {piece.data(), piece.size()}; }

std::string_view Unquoted(re2::StringPiece name) {
  return View(name.starts_with("\"") ? name.substr(1, name.size() - 2) : name);
}

// Returns the pattern that matches the start of a function and captures its name.
const RE2& HeaderPattern(Syntax syntax) {
  static const RE2 mlir(R"((?m)^ *llvm\.func [^@\n]*@)" KILN_NAME, RE2::Latin1);
  static const RE2 llvm(R"((?m)^define [^@\n]*@)" KILN_NAME, RE2::Latin1);
  static const RE2 amdgpu(R"(\.type\s+)" KILN_NAME R"(\s*,\s*@function)", RE2::Latin1);
  return syntax == Syntax::kMlir ? mlir : syntax == Syntax::kLlvm ? llvm : amdgpu;
}

bool IsKernel(std::string_view text, Syntax syntax) {
  const std::string_view header = text.substr(0, text.find('\n'));
  if (syntax == Syntax::kMlir) return header.find(".kernel") != std::string_view::npos;
  if (syntax == Syntax::kLlvm) return header.find("_kernel ") < header.find('@');
  return text.find(".amdhsa_kernel") != std::string_view::npos;
}

// `text` runs from a function's header to the next function's header. Returns only the part that
// belongs to the first function.
std::string_view OwnText(std::string_view text, Syntax syntax) {
  if (syntax == Syntax::kMlir) {
    // The closing brace has the same indentation as the header.
    return text.substr(0, text.find("\n" + std::string(text.find_first_not_of(' '), ' ') + "}"));
  }
  if (syntax == Syntax::kLlvm) return text.substr(0, text.rfind("\n}\n"));
  // In the assembly that LLVM writes, a label marks the end of a function's code. It is followed by
  // the function's resource figures, and then by the next function's directives. Assembly without
  // that label is not cut.
  const size_t end = text.rfind("\n.Lfunc_end");
  for (const char* next :
       {"\n\t.text", "\n\t.globl", "\n\t.hidden", "\n\t.protected", "\n\t.weak", "\n\t.p2align",
        "\n\t.type", "\n\t.amdgpu_metadata", "\n\t.section\t.text"}) {
    text = text.substr(0, text.find(next, end));
  }
  return text;
}

// Finds the functions in a syntax whose function headers a regular expression can match.
std::vector<Listing::Function> FindByHeaders(std::string_view text, Syntax syntax) {
  std::vector<Listing::Function> functions;
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece match[2];
  for (size_t from = 0;
       HeaderPattern(syntax).Match(whole, from, whole.size(), RE2::UNANCHORED, match, 2);
       from = match[0].end() - whole.begin()) {
    if (!functions.empty()) functions.back().text.remove_suffix(whole.end() - match[0].begin());
    functions.push_back({Unquoted(match[1]), {match[0].begin(), whole.end()}});
  }
  for (Listing::Function& function : functions) {
    function.text = OwnText(function.text, syntax);
    function.is_kernel = IsKernel(function.text, syntax);
  }
  return functions;
}

}  // namespace

Syntax SyntaxOfAssembly(std::string_view text) {
  return IsPtx(text) ? Syntax::kPtx : Syntax::kAmdgpu;
}

Listing::Listing(std::string_view text, Syntax syntax)
    : text_(text),
      functions_(syntax == Syntax::kPtx ? FindPtxFunctions(text) : FindByHeaders(text, syntax)) {
  std::erase_if(functions_, [](const Function& function) { return function.text.empty(); });
}

const Listing::Function* Listing::At(const char* position) const {
  const auto after = std::ranges::upper_bound(functions_, position, {},
                                              [](const Function& f) { return f.text.data(); });
  if (after == functions_.begin()) return nullptr;
  const Function& function = *std::prev(after);
  return position < function.text.data() + function.text.size() ? &function : nullptr;
}

std::optional<size_t> Listing::OffsetOfLine(size_t line) const {
  if (line_offsets_.empty()) {
    line_offsets_ = {0};
    for (size_t at = text_.find('\n'); at != std::string_view::npos; at = text_.find('\n', at + 1))
      line_offsets_.push_back(at + 1);
  }
  return line > line_offsets_.size() ? std::nullopt
                                     : std::optional(line_offsets_[std::max<size_t>(line, 1) - 1]);
}

SourceLine Listing::SourceAt(size_t offset) const {
  static const RE2 loc(R"(\t\.loc\s+(\d+)\s+(\d+)\s+(\d+))", RE2::Latin1);
  static const RE2 file(R"re(\.file\s+(\d+)\s+(?:"[^"]*"\s+)?"([^"]*)")re", RE2::Latin1);
  const Function* function = At(text_.data() + offset);
  const size_t at =
      function == nullptr
          ? std::string_view::npos
          : function->text.rfind("\t.loc\t", text_.data() + offset - function->text.data());
  if (at == std::string_view::npos) return {};
  re2::StringPiece rest(function->text.data() + at, function->text.size() - at);
  SourceLine source;
  std::string number;
  if (!RE2::Consume(&rest, loc, &number, &source.line, &source.column)) return {};
  if (files_.empty()) {
    std::string key;
    std::string escaped;
    for (re2::StringPiece all(text_.data(), text_.size());
         RE2::FindAndConsume(&all, file, &key, &escaped);)
      files_.emplace(key, escaped);
  }
  const auto name = files_.find(number);
  return name != files_.end() && absl::CUnescape(name->second, &source.file) ? source
                                                                             : SourceLine();
}

}  // namespace kiln
