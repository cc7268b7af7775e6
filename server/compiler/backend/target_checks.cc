#include "server/compiler/backend/target_checks.h"

#include "common/text.h"
#include "llvm/MC/TargetRegistry.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "server/compiler/runtime/names.h"

namespace kiln {

std::unique_ptr<llvm::MCSubtargetInfo> SubtargetTables(llvm::StringRef triple) {
  const llvm::Triple parsed(triple);
  std::string error;
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      llvm::TargetRegistry::lookupTarget(parsed, error)->createMCSubtargetInfo(parsed, "", ""));
}

void EmitUnknownChip(mlir::Location location, llvm::StringRef chip,
                     const std::vector<std::string>& known) {
  // Users often write a product's name, which is too unlike the chip's name for a spelling
  // suggestion.
  static const std::map<std::string, std::string> products = {
      {"t4", "sm_75"},     {"a100", "sm_80"},    {"a10", "sm_86"},     {"l4", "sm_89"},
      {"l40", "sm_89"},    {"h100", "sm_90"},    {"h200", "sm_90"},    {"b200", "sm_100"},
      {"mi100", "gfx908"}, {"mi210", "gfx90a"},  {"mi250", "gfx90a"},  {"mi250x", "gfx90a"},
      {"mi300", "gfx942"}, {"mi300a", "gfx942"}, {"mi300x", "gfx942"}, {"mi355x", "gfx950"}};
  const auto product = products.find(chip.lower());
  mlir::emitError(location) << "unknown chip '" << chip << "'"
                            << DidYouMean(product == products.end() ? chip : product->second, known)
                            << " (`kiln targets` lists them)";
}

FailureOr<std::map<std::string, bool>> ParseFeatures(llvm::StringRef features,
                                                     const llvm::MCSubtargetInfo& tables,
                                                     mlir::Location location) {
  const llvm::ArrayRef<llvm::SubtargetFeatureKV> known = tables.getAllProcessorFeatures();
  llvm::SmallVector<llvm::StringRef> words;
  features.split(words, ',', -1, /*KeepEmpty=*/false);
  std::map<std::string, bool> parsed;
  for (const llvm::StringRef word : words) {
    const llvm::StringRef name = word.drop_front();
    if ((word[0] != '+' && word[0] != '-') ||
        llvm::none_of(known, [&](const auto& feature) { return name == feature.Key; })) {
      std::vector<std::string> spellings;
      const bool off = word.starts_with("-") || word.ends_with("-");
      for (const auto& feature : known)
        spellings.push_back((off ? "-" : "+") + std::string(feature.Key));
      return mlir::emitError(location)
             << "unknown feature '" << word << "'" << DidYouMean(word, spellings);
    }
    const bool on = word[0] == '+';
    if (parsed.try_emplace(name.str(), on).first->second != on) {
      return mlir::emitError(location) << "feature '" << name << "' is turned both on and off";
    }
  }
  return parsed;
}

void WarnOfUnknownFlags(mlir::DictionaryAttr flags, const std::vector<std::string>& known,
                        mlir::Location location) {
  if (!flags) return;
  for (const mlir::NamedAttribute flag : flags) {
    if (llvm::is_contained(known, flag.getName().strref())) continue;
    mlir::emitWarning(location) << "the target's flag '" << flag.getName().strref()
                                << "' is unknown and has no effect"
                                << DidYouMean(flag.getName(), known);
  }
}

FailureOr<std::vector<const v1::File*>> FindLinkFiles(Session& session, mlir::ArrayAttr link,
                                                      mlir::Location location) {
  std::vector<const v1::File*> files;
  if (!link) return files;
  for (const mlir::Attribute entry : link) {
    if (const auto name = llvm::dyn_cast<mlir::StringAttr>(entry)) {
      files.push_back(session.Attachment(name, /*identity=*/false, location));
    } else if (auto blob = llvm::dyn_cast<mlir::DenseResourceElementsAttr>(entry)) {
      v1::File& file = session.workspace.Keep(v1::File());
      file.set_name(ToValidUtf8(blob.getRawHandle().getKey()));
      file.set_content(blob.getData().data(), blob.getData().size());
      files.push_back(&file);
    } else {
      return mlir::emitError(location) << "the target's `link` must list file names, not " << entry;
    }
  }
  if (llvm::is_contained(files, nullptr)) return failure();
  return files;
}

}  // namespace kiln
