#include "server/compiler/backend/amd_tools.h"
#include "server/compiler/backend/target_checks.h"

namespace kiln {
namespace {

// A part's text, cut where the code and the metadata of its kernels start and end.
struct Pieces {
  llvm::StringRef header;
  llvm::StringRef code;
  llvm::StringRef globals;
  llvm::StringRef metadata;
  llvm::StringRef footer;
};

// Takes from `text` up to and including the first `mark`. Empty if there is none.
llvm::StringRef TakeThrough(llvm::StringRef& text, llvm::StringRef mark) {
  const size_t at = text.find(mark);
  const llvm::StringRef taken = text.take_front(at == llvm::StringRef::npos ? 0 : at + mark.size());
  text = text.drop_front(taken.size());
  return taken;
}

std::optional<Pieces> Cut(const AssemblyPart& part) {
  llvm::StringRef rest = part.text;
  Pieces pieces;
  pieces.header = TakeThrough(rest, "\n\t.text\n");
  pieces.code = TakeThrough(rest, "\t.set " + part.last_kernel + ".has_indirect_call, 0\n");
  pieces.globals = TakeThrough(rest, "\namdhsa.kernels:\n");
  pieces.metadata = rest.take_front(rest.find("\namdhsa.") + 1);
  pieces.footer = rest.drop_front(pieces.metadata.size());
  // These labels are numbered across the module, not by function.
  if (pieces.header.empty() || pieces.code.empty() || pieces.globals.empty() ||
      pieces.metadata.empty() || pieces.code.contains(".Lpost_getpc") ||
      pieces.code.contains(".Ltmp")) {
    return std::nullopt;
  }
  return pieces;
}

}  // namespace

std::optional<std::string> JoinAmdAssembly(const std::vector<AssemblyPart>& parts) {
  const std::optional<Pieces> first = Cut(parts.front());
  if (!first) return std::nullopt;
  std::string joined = first->header.str();
  std::string metadata;
  for (const AssemblyPart& part : parts) {
    const std::optional<Pieces> pieces = Cut(part);
    if (!pieces || pieces->header != first->header || pieces->globals != first->globals ||
        pieces->footer != first->footer) {
      return std::nullopt;
    }
    AppendRenumbered(joined, pieces->code, {".LBB", ".Lfunc_end"}, part.first_number);
    metadata += pieces->metadata;
  }
  return joined + first->globals.str() + metadata + first->footer.str();
}

}  // namespace kiln
