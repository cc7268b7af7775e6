#include "server/compiler/ir/reader.h"

#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "common/ir_format.h"
#include "common/text.h"
#include "llvm/AsmParser/LLParser.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SourceMgr.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "server/compiler/ir/verifier_guard.h"

namespace kiln {
namespace {

mlir::Location At(Session& session, const v1::File& file, unsigned line = 0, unsigned column = 0) {
  return mlir::FileLineColLoc::get(&session.context, file.name(), line, column);
}

// Returns the offset at which brackets first nest deeper than `limit`, if they do. The limit is
// needed because both parsers are recursive, and deeply nested IR is slow to free.
std::optional<size_t> FindExcessNesting(std::string_view text, std::string_view comment,
                                        size_t limit) {
  std::string open;
  for (size_t i = 0; i < text.size(); ++i) {
    switch (const char c = text[i]) {
      case '"':
        for (++i; i < text.size() && text[i] != '"' && text[i] != '\n'; ++i) {
          // In LLVM IR, a backslash does not escape a quote.
          if (text[i] == '\\' && comment != ";") ++i;
        }
        break;
      case '/':
      case ';':
        if (text.substr(i).starts_with(comment)) i = std::min(text.find('\n', i), text.size());
        break;
      case '<':
      case '(':
      case '[':
      case '{':
        if (text.substr(i).starts_with("<=")) break;
        open += c;
        if (open.size() > limit) return i;
        break;
      case '>':
        if (open.ends_with('<') && text[i - 1] != '-') open.pop_back();
        break;
      case ')':
      case ']':
      case '}':
        open.resize(std::min(open.find_last_not_of('<'), open.size()));
        break;
      default:
        break;
    }
  }
  return std::nullopt;
}

mlir::InFlightDiagnostic EmitTooDeep(Session& session, mlir::Location location) {
  return session.EmitLimit(location)
         << "the input nests deeper than the limit of " << session.job.max_nesting_depth()
         << " levels; raise kilnd's --max-nesting-depth";
}

// Returns the file's text in the form that the parsers need: with no byte order mark, and with
// lines that end in LF.
FailureOr<std::string> DecodeText(Session& session, const v1::File& file,
                                  std::string_view comment) {
  if (llvm::hasUTF16ByteOrderMark({file.content().data(), file.content().size()})) {
    return mlir::emitError(At(session, file)) << "the encoding is UTF-16; save the file as UTF-8";
  }
  if (const llvm::StringRef kind = DescribeCompiledCode(file.content()); !kind.empty()) {
    return mlir::emitError(At(session, file))
           << "this is " << kind << ", which is compiled already; give the IR that it came from";
  }
  std::string text(StripBom(file.content()));
  for (size_t i = text.find('\r'); i != std::string::npos; i = text.find('\r', i + 1)) {
    if (text[i + 1] != '\n') text[i] = '\n';
  }
  if (const auto offset = FindExcessNesting(text, comment, session.job.max_nesting_depth())) {
    const llvm::StringRef before = llvm::StringRef(text).take_front(*offset);
    return EmitTooDeep(session,
                       At(session, file, before.count('\n') + 1, *offset - before.rfind('\n')));
  }
  return text;
}

LogicalResult CheckOperationDepth(Session& session, mlir::Operation* root) {
  std::vector<std::pair<mlir::Operation*, size_t>> pending = {{root, 0}};
  while (!pending.empty()) {
    const auto [op, depth] = pending.back();
    pending.pop_back();
    if (depth > session.job.max_nesting_depth()) return EmitTooDeep(session, op->getLoc());
    for (mlir::Region& region : op->getRegions()) {
      for (mlir::Operation& child : region.getOps()) {
        if (child.getNumRegions() > 0) pending.emplace_back(&child, depth + 1);
      }
    }
  }
  return success();
}

// An attribute such as rocdl.kernel has an effect only if its dialect is loaded. The text parser
// loads such dialects, but the bytecode reader does not.
void LoadAttributeDialects(mlir::ModuleOp module) {
  module.walk([](mlir::Operation* op) {
    for (const mlir::NamedAttribute attribute : op->getDiscardableAttrs()) {
      if (attribute.getNameDialect() != nullptr) continue;
      op->getContext()->getOrLoadDialect(attribute.getName().strref().split('.').first);
    }
  });
}

// Bytecode with aligned resources can be read only from a buffer that is at least as aligned, so
// this copies it to a page boundary if necessary.
std::unique_ptr<llvm::MemoryBuffer> BufferOf(llvm::StringRef source, llvm::StringRef name) {
  const llvm::Align page(4096);
  if (!mlir::isBytecode({source, ""}) || llvm::isAddrAligned(page, source.data())) {
    return llvm::MemoryBuffer::getMemBuffer(source, name);
  }
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(source.size(), name, page);
  llvm::copy(source, copy->getBufferStart());
  return copy;
}

mlir::ModuleOp Parse(Session& session, llvm::StringRef source, llvm::StringRef name,
                     mlir::FallbackAsmResourceMap* resources) {
  session.context.allowUnregisteredDialects(session.options().allow_unregistered_dialects());
  const mlir::ParserConfig config(&session.context, /*verifyAfterParse=*/false, resources);
  // Given a plain SourceMgr, the parser copies resources out of the buffer, so the module can
  // outlive `source`.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(BufferOf(source, name), {});
  session.workspace.WillParse(source);
  mlir::ModuleOp module =
      *session.workspace.Keep(mlir::parseSourceFile<mlir::ModuleOp>(sources, config));
  if (module && mlir::isBytecode({source, ""})) LoadAttributeDialects(module);
  return module;
}

// Adds advice to a parse error that may be caused by a different MLIR version or an unknown
// dialect, rather than by a mistake in the input.
void ExplainVersion(mlir::Diagnostic& diagnostic, bool bytecode) {
  static const RE2 foreign("(?i)unregistered|not found for custom op|unknown");
  static const RE2 same_in_any_version(
      "undeclared SSA|redefinition|undefined block|different type than prior");
  if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
  if (RE2::PartialMatch(diagnostic.str(), foreign)) {
    diagnostic << "\nThis server has the upstream dialects of MLIR " LLVM_VERSION_STRING
                  "; the input may be from a newer MLIR or in a private dialect. Host code in "
                  "generic form can pass through with --allow-unregistered-dialect.";
  } else if (bytecode) {
    diagnostic << "\nThe bytecode is truncated, damaged, or from an older or newer MLIR than this "
                  "server's " LLVM_VERSION_STRING ".";
  } else if (!RE2::PartialMatch(diagnostic.str(), same_in_any_version)) {
    diagnostic.attachNote() << "this server reads MLIR " LLVM_VERSION_STRING
                               "; other versions write some operations differently";
  }
}

// If the file seems to be in a language of the C family, returns the message to show instead of a
// parse error. Otherwise returns an empty string.
std::string ExplainSourceLanguage(const v1::File& file) {
  const std::string language(GuessSourceLanguage(file.name(), file.content()));
  if (language.empty()) return "";
  return "this is " + language +
         ", which Kiln does not read; have clang turn its device code into LLVM IR, with -S "
         "-emit-llvm and, for CUDA or HIP, --offload-device-only";
}

}  // namespace

mlir::ModuleOp ReadOwnBytecode(Session& session, const std::string& bytecode,
                               mlir::FallbackAsmResourceMap* resources) {
  return Parse(session, bytecode, "", resources);
}

mlir::ModuleOp ReadMlir(Session& session, const v1::File& file,
                        mlir::FallbackAsmResourceMap* resources) {
  const bool bytecode = mlir::isBytecode({file.content(), ""});
  const std::string not_ir = bytecode ? "" : ExplainSourceLanguage(file);
  // Capture by value, because the handler outlives this stack frame if the reader crashes.
  const mlir::ScopedDiagnosticHandler explain(&session.context, [=](mlir::Diagnostic& diagnostic) {
    if (not_ir.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) {
      ExplainVersion(diagnostic, bytecode);
    } else {
      diagnostic = mlir::Diagnostic(diagnostic.getLocation(), mlir::DiagnosticSeverity::Error);
      diagnostic << not_ir;
    }
    return failure();
  });
  if (bytecode) {
    mlir::ModuleOp module = Parse(session, file.content(), file.name(), resources);
    return module && succeeded(CheckOperationDepth(session, module)) ? module : nullptr;
  }
  const FailureOr<std::string> text = DecodeText(session, file, "//");
  return succeeded(text) ? Parse(session, *text, file.name(), resources) : nullptr;
}

LogicalResult VerifyMlir(mlir::Operation* op) {
  if (!llvm::isa<mlir::ModuleOp>(op) || !op->getRegion(0).hasOneBlock()) {
    return failure(failed(GuardVerifier(op)) || failed(mlir::verify(op)));
  }
  for (mlir::Operation& child : op->getRegion(0).front()) {
    if (failed(VerifyMlir(&child))) return failure();
  }
  // MLIR checks launches only in a module that has this attribute, so remove it temporarily.
  const llvm::StringRef name = mlir::gpu::GPUDialect::getContainerModuleAttrName();
  const mlir::Attribute container = op->removeAttr(name);
  const LogicalResult result = mlir::verify(op, /*verifyRecursively=*/false);
  if (container) op->setAttr(name, container);
  return result;
}

FailureOr<std::string> ReadAssembly(Session& session, const v1::File& file) {
  // NVIDIA's compilers return PTX as a C string, and users often save it with its NUL terminator.
  const llvm::StringRef text = llvm::StringRef(StripBom(file.content())).rtrim('\0');
  // The assembler would silently ignore everything after a NUL.
  if (const size_t end = text.find('\0'); end != llvm::StringRef::npos) {
    return mlir::emitError(At(session, file, text.take_front(end).count('\n') + 1))
           << "the assembly has a NUL byte";
  }
  if (!text.contains('\r')) return text.str();
  return absl::StrReplaceAll({text.data(), text.size()}, {{"\r\n", "\n"}, {"\r", "\n"}});
}

std::unique_ptr<llvm::Module> ReadLlvm(Session& session, const v1::File& file,
                                       llvm::LLVMContext& context, llvm::StringRef data_layout) {
  if (IsLlvmBitcode(file.content())) {
    auto module = llvm::parseBitcodeFile({file.content(), file.name()}, context);
    if (module) return std::move(*module);
    mlir::emitError(At(session, file))
        << "the bitcode is truncated, damaged, or from a newer LLVM than this server's "
        << LLVM_VERSION_STRING ": " << llvm::toString(module.takeError());
    return nullptr;
  }
  const FailureOr<std::string> text = DecodeText(session, file, ";");
  if (failed(text)) return nullptr;
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(*text), {});
  // Use a fixed module name, so that the output does not depend on the file's name.
  auto module = std::make_unique<llvm::Module>("kiln", context);
  llvm::SMDiagnostic error;
  const auto choose_layout = [&](llvm::StringRef, llvm::StringRef own) {
    return own.empty() ? std::optional(data_layout.str()) : std::nullopt;
  };
  if (!llvm::LLParser(*text, sources, error, module.get(), nullptr, context)
           .Run(/*UpgradeDebugInfo=*/true, choose_layout)) {
    return module;
  }
  const std::string not_ir = ExplainSourceLanguage(file);
  mlir::emitError(At(session, file, error.getLineNo(), error.getColumnNo() + 1))
      << (not_ir.empty()
              ? "not valid IR for LLVM " LLVM_VERSION_STRING ": " + error.getMessage().str()
              : not_ir);
  return nullptr;
}

}  // namespace kiln
