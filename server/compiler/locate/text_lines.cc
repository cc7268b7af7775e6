// Line tables for LLVM IR that came as text: each instruction points to its own line in that text.
#include <re2/re2.h>

#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "server/compiler/locate/line_tables.h"
#include "server/compiler/locate/listing.h"

namespace kiln {
namespace {

// Returns the start of each instruction in a function's text, assuming one instruction to a line.
std::vector<const char*> InstructionStarts(llvm::StringRef text) {
  // This does not match comments, labels, debug records or the cases of a switch.
  static const RE2 instruction(
      R"(\s*(%\S+\s*=|(store|(tail |musttail |notail )?call|br|ret|switch|unreachable|fence)\b))",
      RE2::Latin1);
  std::vector<const char*> starts;
  for (const llvm::StringRef line : llvm::split(text, '\n')) {
    re2::StringPiece rest(line.data(), line.size());
    if (!line.rtrim().ends_with(":") && RE2::Consume(&rest, instruction)) {
      starts.push_back(line.ltrim().data());
    }
  }
  return starts;
}

}  // namespace

void AddLinesFromText(llvm::Module& module, const v1::File& input, bool directives_only) {
  if (!module.debug_compile_units().empty()) return;
  const std::string& text = input.content();
  const Listing listing(text, Syntax::kLlvm);
  if (listing.functions().empty()) return;
  llvm::DIBuilder builder(module);
  llvm::DIFile* file = builder.createFile(input.name(), "");
  builder.createCompileUnit(llvm::DISourceLanguageName(llvm::dwarf::DW_LANG_C), file, "Kiln",
                            /*isOptimized=*/true, "", 0, "",
                            directives_only ? llvm::DICompileUnit::DebugDirectivesOnly
                                            : llvm::DICompileUnit::LineTablesOnly);
  module.setModuleFlag(llvm::Module::Warning, "Debug Info Version", llvm::DEBUG_METADATA_VERSION);
  const char* counted = text.data();
  unsigned line = 1;
  const auto line_of = [&](const char* position) {
    line += std::count(std::exchange(counted, position), position, '\n');
    return line;
  };
  for (const Listing::Function& listed : listing.functions()) {
    llvm::Function* function = module.getFunction(listed.name);
    if (function == nullptr || function->isDeclaration()) continue;
    const unsigned header = line_of(listed.text.data());
    llvm::DISubprogram* subprogram = builder.createFunction(
        file, listed.name, listed.name, file, header,
        builder.createSubroutineType(builder.getOrCreateTypeArray({})), header,
        llvm::DINode::FlagZero, llvm::DISubprogram::SPFlagDefinition);
    function->setSubprogram(subprogram);
    const std::vector<const char*> starts = InstructionStarts(listed.text);
    // The parser can upgrade old instructions, which changes their number. The lines then no longer
    // correspond, so every instruction gets the line of the function's header.
    const bool exact = starts.size() == function->getInstructionCount();
    for (const auto& [index, instruction] : llvm::enumerate(llvm::instructions(*function))) {
      instruction.setDebugLoc(llvm::DILocation::get(
          module.getContext(), exact ? line_of(starts[index]) : header, 0, subprogram));
    }
  }
  builder.finalize();
}

}  // namespace kiln
