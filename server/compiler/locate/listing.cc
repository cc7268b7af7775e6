#include "server/compiler/locate/listing.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/escaping.h"
#include "llvm/ADT/SetVector.h"

namespace kiln {
namespace {

#define KILN_NAME R"re(("[^"\n]*"|[\w$.-]+))re"

std::string_view View(re2::StringPiece piece) { return {piece.data(), piece.size()}; }

std::string_view Unquoted(re2::StringPiece name) {
  return View(name.starts_with("\"") ? name.substr(1, name.size() - 2) : name);
}

// Each matches the start of a function and captures its name.
const RE2& HeaderPattern(Syntax syntax) {
  static const RE2 mlir(R"((?m)^ *llvm\.func [^@\n]*@)" KILN_NAME, RE2::Latin1);
  static const RE2 llvm(R"((?m)^define [^@\n]*@)" KILN_NAME, RE2::Latin1);
  static const RE2 ptx(R"(\.(?:entry|func)\s+(?:\([^)]*\)\s*)?)" KILN_NAME, RE2::Latin1);
  static const RE2 amdgpu(R"(\.type\s+)" KILN_NAME R"(\s*,\s*@function)", RE2::Latin1);
  if (syntax == Syntax::kMlir || syntax == Syntax::kLlvm) {
    return syntax == Syntax::kMlir ? mlir : llvm;
  }
  return syntax == Syntax::kPtx ? ptx : amdgpu;
}

bool IsKernel(std::string_view text, Syntax syntax) {
  const std::string_view header = text.substr(0, text.find('\n'));
  switch (syntax) {
    case Syntax::kMlir:
      return header.find(".kernel") != std::string_view::npos;
    case Syntax::kLlvm:
      return header.find("_kernel ") < header.find('@');
    case Syntax::kPtx:
      return text.starts_with(".entry");
    case Syntax::kAmdgpu:
      return text.find(".amdhsa_kernel") != std::string_view::npos;
  }
  return false;
}

}  // namespace

Listing::Listing(std::string_view text, Syntax syntax) {
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece match[2];
  for (size_t from = 0;
       HeaderPattern(syntax).Match(whole, from, whole.size(), RE2::UNANCHORED, match, 2);
       from = match[0].end() - whole.begin()) {
    if (!functions_.empty()) functions_.back().text.remove_suffix(whole.end() - match[0].begin());
    functions_.push_back({Unquoted(match[1]), {match[0].begin(), whole.end()}});
  }
  for (Function& function : functions_) {
    // What follows these is about the whole module.
    if (syntax == Syntax::kLlvm || syntax == Syntax::kAmdgpu) {
      const char* end = syntax == Syntax::kLlvm ? "\n}\n" : "\n\t.amdgpu_metadata\n---";
      function.text = function.text.substr(0, function.text.rfind(end));
    }
    function.is_kernel = IsKernel(function.text, syntax);
    by_name_[function.name].push_back(&function);
  }
}

const Listing::Function* Listing::At(const char* position) const {
  const auto after = std::ranges::upper_bound(functions_, position, {},
                                              [](const Function& f) { return f.text.data(); });
  if (after == functions_.begin()) return nullptr;
  const Function& function = *std::prev(after);
  return position < function.text.data() + function.text.size() ? &function : nullptr;
}

std::vector<const Listing::Function*> Listing::NamedBy(const Function& function) const {
  static const RE2 word(KILN_NAME, RE2::Latin1);
  std::vector<const Function*> named;
  const char* body = function.name.data() + function.name.size();
  if (*body == '"') ++body;
  re2::StringPiece rest(body, function.text.data() + function.text.size() - body);
  for (re2::StringPiece name; RE2::FindAndConsume(&rest, word, &name);) {
    const auto found = by_name_.find(Unquoted(name));
    if (found == by_name_.end()) continue;
    // A kernel cannot be called, but a comment or directive near it can name it.
    std::ranges::copy_if(found->second, std::back_inserter(named),
                         [](const Function* callee) { return !callee->is_kernel; });
  }
  return named;
}

std::vector<const Listing::Function*> Listing::Reach(const Function& start) const {
  llvm::SetVector<const Function*, std::vector<const Function*>> reached;
  reached.insert(&start);
  for (size_t i = 0; i < reached.size(); ++i) reached.insert_range(NamedBy(*reached[i]));
  return reached.takeVector();
}

bool Listing::IsRecursive(const Function& function) const {
  return std::ranges::any_of(Reach(function), [&](const Function* caller) {
    return llvm::is_contained(NamedBy(*caller), &function);
  });
}

SourceLine LastLocDirective(std::string_view assembly, size_t limit, size_t offset) {
  static const RE2 loc(R"(\t\.loc\s+(\d+)\s+(\d+)\s+(\d+))", RE2::Latin1);
  const size_t at = assembly.rfind("\t.loc\t", offset);
  if (at == std::string_view::npos || at < limit) return {};
  re2::StringPiece rest(assembly.data() + at, assembly.size() - at);
  SourceLine source;
  std::string number;
  if (!RE2::Consume(&rest, loc, &number, &source.line, &source.column)) return {};
  const RE2 file(R"(\.file\s+)" + number + R"re(\s+(?:"[^"]*"\s+)?"([^"]*)")re", RE2::Latin1);
  std::string escaped;
  if (!RE2::PartialMatch({assembly.data(), assembly.size()}, file, &escaped) ||
      !absl::CUnescape(escaped, &source.file)) {
    return {};
  }
  return source;
}

}  // namespace kiln
