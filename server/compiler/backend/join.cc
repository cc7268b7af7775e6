#include "server/compiler/backend/join.h"

#include <re2/re2.h>

#include <map>

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "server/compiler/ir/address_spaces.h"

namespace kiln {
namespace {

// By the number of the kernel.
using Pieces = std::map<size_t, std::string>;

// Takes from `text` what comes before the first `mark`, or all of it.
llvm::StringRef TakeUntil(llvm::StringRef& text, llvm::StringRef mark, size_t from = 0) {
  const llvm::StringRef taken = text.take_front(text.find(mark, from));
  text = text.drop_front(taken.size());
  return taken;
}

// The same with the mark. Leaves `text` empty if there is none.
llvm::StringRef TakeThrough(llvm::StringRef& text, llvm::StringRef mark) {
  const llvm::StringRef before = TakeUntil(text, mark);
  if (text.empty()) return before;
  text = text.drop_front(mark.size());
  return {before.data(), before.size() + mark.size()};
}

// Local labels hold the number of their function, after `prefix`.
std::string Renumber(llvm::StringRef code, llvm::StringRef prefix, size_t number) {
  std::string renumbered;
  while (true) {
    renumbered += TakeThrough(code, prefix);
    if (code.empty()) return renumbered;
    renumbered += std::to_string(number);
    code = code.drop_while(llvm::isDigit);
  }
}

std::string Concatenate(const Pieces& pieces) {
  return llvm::join(llvm::make_second_range(pieces), "");
}

}  // namespace

bool CanJoin(const llvm::Module& module) {
  // What the functions below look for, and the assembly operand that counts through a module.
  static const RE2 reserved(R"(BB|func_end|local_depot|globl|entry |\$\{:)", RE2::Latin1);
  const auto is_plain = [](llvm::StringRef text) {
    return !RE2::PartialMatch({text.data(), text.size()}, reserved);
  };
  const bool ptx = module.getTargetTriple().isNVPTX();
  for (const llvm::GlobalValue& global : module.global_values()) {
    // PTX declares a shared variable inside its kernel if it has only one.
    if (!is_plain(global.getName()) ||
        (ptx && global.getAddressSpace() == kSharedSpace && !global.isDeclaration())) {
      return false;
    }
  }
  for (const llvm::Function& function : module) {
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call == nullptr || !call->isInlineAsm()) continue;
      // libdevice has some. AMD's could hold any directive.
      const auto* assembly = llvm::cast<llvm::InlineAsm>(call->getCalledOperand());
      if (!ptx || !is_plain(assembly->getAsmString())) return false;
    }
  }
  return module.debug_compile_units().empty() && module.getModuleInlineAsm().empty();
}

std::optional<std::string> JoinPtx(const std::vector<AssemblyPart>& parts) {
  const auto comment = [](const AssemblyPart::Kernel& kernel) {
    return "\t// .globl\t" + kernel.name + "\n";
  };
  std::optional<std::pair<llvm::StringRef, llvm::StringRef>> shared;
  Pieces code;
  for (const AssemblyPart& part : parts) {
    // The module's declarations stand between its first kernel's comment and its code.
    llvm::StringRef rest = part.text;
    const llvm::StringRef header = TakeUntil(rest, comment(part.kernels[0]));
    if (!rest.consume_front(comment(part.kernels[0]))) return std::nullopt;
    const llvm::StringRef declarations = TakeUntil(rest, ".visible .entry ");
    if (shared && *shared != std::pair(header, declarations)) return std::nullopt;
    shared = {header, declarations};
    for (const AssemblyPart::Kernel& kernel : part.kernels) {
      rest.consume_front(comment(kernel));
      if (!rest.starts_with(".visible .entry " + kernel.name + "(")) return std::nullopt;
      const std::string body = Renumber(TakeUntil(rest, "\t// .globl\t"), "$L__BB", kernel.number);
      code[kernel.number] = comment(kernel) + (kernel.number == 0 ? declarations.str() : "") +
                            Renumber(body, "__local_depot", kernel.number);
    }
    if (!rest.empty()) return std::nullopt;
  }
  return shared->first.str() + Concatenate(code);
}

std::optional<std::string> JoinAmdgpu(const std::vector<AssemblyPart>& parts) {
  // What stands before the code, between it and the kernels' metadata, and after that.
  std::optional<std::array<llvm::StringRef, 3>> shared;
  Pieces code;
  Pieces metadata;
  for (const AssemblyPart& part : parts) {
    llvm::StringRef rest = part.text;
    // These labels are numbered across the module, not by function.
    if (rest.contains(".Lpost_getpc") || rest.contains(".Ltmp")) return std::nullopt;
    const llvm::StringRef header = TakeThrough(rest, "\n\t.text\n");
    for (const AssemblyPart::Kernel& kernel : part.kernels) {
      const llvm::StringRef body =
          TakeThrough(rest, "\t.set " + kernel.name + ".has_indirect_call, 0\n");
      code[kernel.number] =
          Renumber(Renumber(body, ".LBB", kernel.number), ".Lfunc_end", kernel.number);
    }
    const llvm::StringRef globals = TakeThrough(rest, "\namdhsa.kernels:");
    llvm::StringRef entries = TakeUntil(rest, "\namdhsa.");
    for (const AssemblyPart::Kernel& kernel : part.kernels) {
      if (entries.empty()) return std::nullopt;
      metadata[kernel.number] = TakeUntil(entries, "\n  - ", /*from=*/1);
    }
    if (!entries.empty() || (shared && *shared != std::array{header, globals, rest})) {
      return std::nullopt;
    }
    shared = {header, globals, rest};
  }
  const auto [header, globals, footer] = *shared;
  return header.str() + Concatenate(code) + globals.str() + Concatenate(metadata) + footer.str();
}

}  // namespace kiln
