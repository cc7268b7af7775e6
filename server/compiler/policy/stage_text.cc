#include "server/compiler/policy/stage_text.h"

#include "llvm/IR/AssemblyAnnotationWriter.h"
#include "llvm/Support/FormattedStream.h"
#include "mlir/IR/AsmState.h"
#include "server/compiler/ir/call_graph.h"
#include "server/compiler/policy/stage_io.h"

namespace kiln {
namespace {

class MlirText : public StageText {
 public:
  explicit MlirText(mlir::Operation& module)
      : symbols_(&module),
        text_(PrintStage(module, /*with_locations=*/false, &places_)),
        listing_(text_, Syntax::kMlir) {
    for (const auto& [op, place] : places_) {
      const std::optional<size_t> offset = listing_.OffsetOfLine(place.first);
      if (offset && PositionOf(op->getLoc())) operations_[*offset] = op;
    }
  }

  const Listing& listing() const override { return listing_; }

  mlir::Location Locate(size_t offset) override {
    const auto found = operations_.find(offset == 0 ? 0 : text_.rfind('\n', offset - 1) + 1);
    return (found == operations_.end() ? symbols_.getOp() : found->second)->getLoc();
  }

  std::optional<std::vector<std::string>> Reach(std::string_view kernel) override {
    if (!IsInIr(kernel)) return std::nullopt;
    llvm::SetVector<mlir::Operation*> reached;
    reached.insert(symbols_.lookup(kernel));
    std::vector<std::string> names;
    for (size_t i = 0; i < reached.size(); ++i) {
      names.push_back(mlir::SymbolTable::getSymbolName(reached[i]).str());
      const auto uses = mlir::SymbolTable::getSymbolUses(reached[i]);
      if (!uses) return std::nullopt;
      for (const mlir::SymbolTable::SymbolUse& use : *uses) {
        if (mlir::Operation* symbol = symbols_.lookup(use.getSymbolRef().getRootReference()))
          reached.insert(symbol);
      }
    }
    return names;
  }

  bool IsInIr(std::string_view function) override { return symbols_.lookup(function) != nullptr; }

 private:
  mlir::SymbolTable symbols_;
  mlir::AsmState::LocationMap places_;
  const std::string text_;
  const Listing listing_;
  // Maps the offset of a line in the text to the operation on that line.
  std::map<size_t, mlir::Operation*> operations_;
};

// Text whose functions are those of a module of LLVM IR.
class TextWithIr : public StageText {
 public:
  std::optional<std::vector<std::string>> Reach(std::string_view kernel) override {
    if (!IsInIr(kernel)) return std::nullopt;
    std::vector<std::string> names;
    for (const llvm::Function* function : calls_.Reach(*functions_.lookup(kernel)))
      names.push_back(name_(*function));
    return names;
  }

  bool IsInIr(std::string_view function) override { return functions_.contains(function); }

 protected:
  using Name = std::string (*)(const llvm::Function&);

  TextWithIr(const llvm::Module* module, Name name) : name_(name) {
    if (module == nullptr) return;
    for (const llvm::Function& function : *module) functions_[name(function)] = &function;
  }

 private:
  const Name name_;
  llvm::StringMap<const llvm::Function*> functions_;
  CallGraph calls_;
};

class LlvmText : public TextWithIr, private llvm::AssemblyAnnotationWriter {
 public:
  LlvmText(const llvm::Module& module, Locator& locator)
      : TextWithIr(&module,
                   [](const llvm::Function& function) { return function.getName().str(); }),
        locator_(locator),
        text_(Print(module)),
        listing_(text_, Syntax::kLlvm) {}

  const Listing& listing() const override { return listing_; }

  mlir::Location Locate(size_t offset) override {
    const Listing::Function* function = listing_.At(text_.data() + offset);
    if (function == nullptr) return locator_.OfSymbol("");
    const auto after = instructions_.upper_bound(offset);
    const bool is_inside = after != instructions_.begin() &&
                           text_.data() + std::prev(after)->first > function->text.data();
    return is_inside ? locator_.Of(*std::prev(after)->second) : locator_.OfSymbol(function->name);
  }

 private:
  std::string Print(const llvm::Module& module) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module.print(stream, this);
    return text;
  }

  void emitInstructionAnnot(const llvm::Instruction* instruction,
                            llvm::formatted_raw_ostream& stream) override {
    instructions_[stream.tell()] = instruction;
  }

  Locator& locator_;
  // Maps offsets in the text to the instructions that start there.
  std::map<size_t, const llvm::Instruction*> instructions_;
  const std::string text_;
  const Listing listing_;
};

class AssemblyText : public TextWithIr {
 public:
  AssemblyText(const std::string& assembly, Syntax syntax, const llvm::Module* source,
               Locator& locator)
      : TextWithIr(source, SymbolName), locator_(locator), listing_(assembly, syntax) {}

  const Listing& listing() const override { return listing_; }
  mlir::Location Locate(size_t offset) override { return locator_.InAssembly(listing_, offset); }

 private:
  Locator& locator_;
  const Listing listing_;
};

}  // namespace

std::unique_ptr<StageText> TextOfMlir(mlir::Operation& module) {
  return std::make_unique<MlirText>(module);
}

std::unique_ptr<StageText> TextOfLlvm(const llvm::Module& module, Locator& locator) {
  return std::make_unique<LlvmText>(module, locator);
}

std::unique_ptr<StageText> TextOfAssembly(const std::string& assembly, Syntax syntax,
                                          const llvm::Module* source, Locator& locator) {
  return std::make_unique<AssemblyText>(assembly, syntax, source, locator);
}

}  // namespace kiln
