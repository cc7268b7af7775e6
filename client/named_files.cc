#include "client/named_files.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/hex.h"
#include "common/ir_format.h"
#include "common/text.h"

namespace kiln {
namespace {

constexpr std::string_view kHostIrAttribute = "omp.host_ir_filepath";

struct Token {
  enum Kind { kEnd, kWord, kString, kPunctuation };

  bool Is(char c) const { return kind == kPunctuation && value.path[0] == c; }

  Kind kind = kEnd;
  NamedFile value;
};

// A minimal MLIR lexer, which only distinguishes strings, words, punctuation and comments.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  Token Next() {
    SkipBlanks();
    if (at_ >= text_.size()) return {};
    const size_t start = at_++;
    Token token{Token::kPunctuation, {"", line_, start - line_start_ + 1}};
    if (text_[start] == '"') {
      token.kind = Token::kString;
      token.value.path = RestOfString();
      return token;
    }
    if (IsWordPart(text_[start])) {
      token.kind = Token::kWord;
      while (IsWordPart(Peek(0))) ++at_;
    }
    token.value.path = text_.substr(start, at_ - start);
    return token;
  }

 private:
  static bool IsWordPart(char c) {
    return absl::ascii_isalnum(c) || std::string_view("_.$#%@!^").find(c) != std::string_view::npos;
  }

  char Peek(size_t ahead) const { return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0'; }

  void SkipBlanks() {
    while (at_ < text_.size()) {
      if (Peek(0) == '/' && Peek(1) == '/') {
        at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
      } else if (!absl::ascii_isspace(Peek(0))) {
        return;
      } else if (text_[at_++] == '\n') {
        ++line_;
        line_start_ = at_;
      }
    }
  }

  std::string RestOfString() {
    std::string value;
    while (at_ < text_.size() && Peek(0) != '\n') {
      const char c = text_[at_++];
      if (c == '"') break;
      if (c != '\\') {
        value += c;
      } else if (absl::ascii_isxdigit(Peek(0)) && absl::ascii_isxdigit(Peek(1))) {
        value += HexToBytes({&text_[at_], 2});
        at_ += 2;
      } else {
        value += Peek(0) == 'n' ? '\n' : Peek(0) == 't' ? '\t' : Peek(0);
        ++at_;
      }
    }
    return value;
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t line_ = 1;
  size_t line_start_ = 0;
};

void Add(const NamedFile& file, std::map<std::string, NamedFile>& files) {
  // Skip a name with a NUL, which the system would truncate to the name of another file.
  if (file.path.find('\0') == std::string::npos) files.emplace(ToValidUtf8(file.path), file);
}

// Returns the strings and aliases in the next value, which is a single one or a list of them.
std::vector<Token> PeekValue(Lexer lexer) {
  Token token = lexer.Next();
  if (!token.Is('[')) return {token};
  std::vector<Token> elements;
  // A list cannot contain '='. Stopping there keeps the whole scan linear even if a list is never
  // closed.
  for (; token.kind != Token::kEnd && !token.Is(']') && !token.Is('='); token = lexer.Next()) {
    if (token.kind != Token::kPunctuation) elements.push_back(token);
  }
  return elements;
}

void ScanText(std::string_view text, NamedFiles& files) {
  std::map<std::string, std::vector<Token>> aliases;
  std::vector<Token> libraries;
  Lexer lexer(text);
  Token previous;
  for (Token token; (token = lexer.Next()).kind != Token::kEnd; previous = token) {
    const std::string& key = previous.value.path;
    files.has_openmp |= key.starts_with("omp.");
    if (token.Is(':') && previous.kind == Token::kString) Add(previous.value, files.sources);
    if (!token.Is('=')) continue;
    if (key == "link" || key == kHostIrAttribute) {
      std::ranges::move(PeekValue(lexer), std::back_inserter(libraries));
    } else if (previous.kind == Token::kWord && key.starts_with('#')) {
      aliases[key] = PeekValue(lexer);
    }
  }
  while (!libraries.empty()) {
    const Token token = std::move(libraries.back());
    libraries.pop_back();
    if (token.kind == Token::kString) {
      Add(token.value, files.libraries);
    } else if (const auto alias = aliases.extract(token.value.path)) {
      std::ranges::copy(alias.mapped(), std::back_inserter(libraries));
    }
  }
}

// Bytecode ends each string with a NUL, and holds target attributes as text.
void ScanBytecode(std::string_view bytecode, NamedFiles& files) {
  std::vector<std::string_view> strings;
  for (size_t end; (end = bytecode.find('\0')) != std::string_view::npos;) {
    if (end > 0) strings.push_back(bytecode.substr(0, end));
    bytecode.remove_prefix(end + 1);
  }
  const auto has = [&](std::string_view text) { return std::ranges::count(strings, text) > 0; };
  const bool has_host_ir = has(kHostIrAttribute);
  files.has_openmp = has_host_ir || has("omp");
  for (const std::string_view string : strings) {
    if (const size_t target = string.find(".target<"); target != std::string_view::npos) {
      ScanText(string.substr(target), files);
    }
    if (has_host_ir) Add({std::string(string)}, files.libraries);
    if (files.has_openmp) Add({std::string(string)}, files.sources);
  }
  for (auto& [name, file] : files.libraries) file.line = file.column = 0;
}

}  // namespace

NamedFiles FindNamedFiles(std::string_view module) {
  NamedFiles files;
  if (module.starts_with(kMlirBytecodeMagic)) {
    ScanBytecode(module, files);
  } else {
    ScanText(StripBom(module), files);
  }
  if (!files.has_openmp) files.sources.clear();
  return files;
}

}  // namespace kiln
