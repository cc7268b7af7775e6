#include "server/compiler/locate/locator.h"

#include <re2/re2.h>

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/Function.h"
#include "llvm/Support/SourceMgr.h"
#include "server/compiler/runtime/names.h"

namespace kiln {
namespace {

// Limits the searches of the input's text, which are slow. Diagnostics beyond this many are not
// shown anyway.
constexpr int kMaxSearches = 250;
// The maximum number of types in the description of an operation.
constexpr size_t kMaxTypes = 3;

}  // namespace

mlir::Location Locator::At(llvm::StringRef file, unsigned line, unsigned column) {
  return mlir::FileLineColLoc::get(&session_.context, file, line, column);
}

mlir::Location Locator::InInput(size_t offset) {
  if (searches_++ >= kMaxSearches) return session_.location;
  const llvm::StringRef before = llvm::StringRef(assembly_input->content()).take_front(offset);
  return At(assembly_input->name(), before.count('\n') + 1, 0);
}

mlir::Location Locator::OfSymbol(llvm::StringRef name) {
  if (mlir_module != nullptr) {
    mlir::Operation* symbol =
        tables_.lookupSymbolIn(mlir_module, mlir::StringAttr::get(&session_.context, name));
    if (symbol != nullptr && PositionOf(symbol->getLoc())) return symbol->getLoc();
  } else if (assembly_input != nullptr) {
    const std::string& text = assembly_input->content();
    if (!input_listing_) input_listing_.emplace(text, SyntaxOfAssembly(text));
    for (const Listing::Function& function : input_listing_->functions()) {
      if (name == llvm::StringRef(function.name))
        return InInput(function.text.data() - text.data());
    }
  } else if (llvm_input != nullptr && searches_++ < kMaxSearches) {
    std::string escaped;
    llvm::raw_string_ostream stream(escaped);
    llvm::printEscapedString(name, stream);
    const RE2 header(R"((?m)^(?:de(?:fine|clare) [^@\n]*)?@"?(?:)" + RE2::QuoteMeta(name.str()) +
                         "|" + RE2::QuoteMeta(escaped) + ")\"?[( ]",
                     RE2::Latin1);
    const std::string& text = llvm_input->content();
    re2::StringPiece match;
    if (header.Match(text, 0, text.size(), RE2::UNANCHORED, &match, 1)) {
      return At(llvm_input->name(), std::count(text.data(), match.data(), '\n') + 1, 1);
    }
  }
  return session_.location;
}

mlir::Location Locator::Of(const llvm::Instruction& instruction) {
  for (const llvm::DILocation* debug = instruction.getDebugLoc(); debug != nullptr;
       debug = debug->getInlinedAt()) {
    if (debug->getLine() != 0)
      return At(debug->getFilename(), debug->getLine(), debug->getColumn());
  }
  needs_line_tables = true;
  return OfSymbol(instruction.getFunction()->getName());
}

mlir::Location Locator::OfUse(const llvm::GlobalValue& global) {
  llvm::SmallVector<const llvm::User*> users(global.users());
  while (!users.empty()) {
    const llvm::User* user = users.pop_back_val();
    if (const auto* instruction = llvm::dyn_cast<llvm::Instruction>(user)) return Of(*instruction);
    if (!llvm::isa<llvm::GlobalValue>(user)) llvm::append_range(users, user->users());
  }
  return OfSymbol(global.getName());
}

mlir::Location Locator::InAssembly(const Listing& assembly, size_t offset) {
  if (assembly_input != nullptr) {
    // A hook may have replaced the input, in which case the offset does not refer to it.
    return assembly.text() == assembly_input->content() ? InInput(offset) : session_.location;
  }
  const Listing::Function* function = assembly.At(assembly.text().data() + offset);
  if (function == nullptr) return session_.location;
  const SourceLine source = assembly.SourceAt(offset);
  if (source.line != 0) return At(source.file, source.line, source.column);
  needs_line_tables = true;
  return OfSymbol(function->name);
}

mlir::Location Locator::InAssemblyLine(const Listing& assembly, size_t line) {
  const std::optional<size_t> offset = assembly.OffsetOfLine(line);
  return offset ? InAssembly(assembly, *offset) : session_.location;
}

void Locator::RememberOperations(mlir::Operation* module) {
  source_operations_.clear();
  module->walk([&](mlir::Operation* op) {
    const auto [entry, is_new] =
        source_operations_.try_emplace(PositionOf(op->getLoc()), op->getName());
    SourceOperation& written = entry->second;
    written.shares_location = !is_new;
    const auto note = [&](mlir::TypeRange types) {
      for (const mlir::Type type : types) {
        if (written.types.size() < kMaxTypes && !llvm::is_contained(written.types, type))
          written.types.push_back(type);
      }
    };
    note(op->getOperandTypes());
    note(op->getResultTypes());
  });
}

std::string Locator::DescribeOperation(mlir::Location location) const {
  const auto found = source_operations_.find(PositionOf(location));
  if (found == source_operations_.end() || found->second.shares_location) return "";
  std::string text = "'" + found->second.name.getStringRef().str() + "'";
  for (const auto [index, type] : llvm::enumerate(found->second.types)) {
    text += (index == 0 ? " on '" : ", '") + Printed(type) + "'";
  }
  return text;
}

void Locator::Report(const llvm::DiagnosticInfo& info) {
  if (info.getSeverity() != llvm::DS_Error && info.getSeverity() != llvm::DS_Warning) return;
  std::string message;
  llvm::raw_string_ostream stream(message);
  mlir::Location location = session_.location;
  if (const auto* unsupported = llvm::dyn_cast<llvm::DiagnosticInfoUnsupported>(&info)) {
    stream << unsupported->getMessage();
    location = OfSymbol(unsupported->getFunction().getName());
  } else if (const auto* limit = llvm::dyn_cast<llvm::DiagnosticInfoResourceLimit>(&info)) {
    stream << limit->getResourceName() << " (" << limit->getResourceSize() << ") exceeds limit ("
           << limit->getResourceLimit() << ") in '" << limit->getFunction().getName() << "'";
    over_limit = true;
    location = OfSymbol(limit->getFunction().getName());
  } else if (const auto* assembler = llvm::dyn_cast<llvm::DiagnosticInfoSrcMgr>(&info)) {
    stream << assembler->getSMDiag().getMessage();
    const llvm::StringRef line = assembler->getSMDiag().getLineContents().trim();
    if (!line.empty()) stream << ", in assembly `" << line << "`";
  } else {
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    static const RE2 position(R"(^\S*:\d+:\d+: )");
    RE2::Replace(&message, position, "");
  }
  // LLVM drops invalid debug information with only a warning. Kiln makes that an error.
  Emit(info.getSeverity() == llvm::DS_Error || info.getKind() == llvm::DK_DebugMetadataInvalid
           ? v1::ERROR
           : v1::WARNING,
       location)
      << message;
}

void Locator::Listen(llvm::LLVMContext& context) {
  context.setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo* info, void* self) {
        static_cast<Locator*>(self)->Report(*info);
      },
      this, /*RespectFilters=*/true);
}

}  // namespace kiln
