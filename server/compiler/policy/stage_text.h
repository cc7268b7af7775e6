// A stage's output as the text that rules search.
#ifndef KILN_SERVER_COMPILER_POLICY_STAGE_TEXT_H_
#define KILN_SERVER_COMPILER_POLICY_STAGE_TEXT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "llvm/IR/Module.h"
#include "server/compiler/locate/locator.h"

namespace kiln {

class StageText {
 public:
  virtual ~StageText() = default;

  virtual const Listing& listing() const = 0;

  // Returns the source location of the text at `offset`.
  virtual mlir::Location Locate(size_t offset) = 0;

  // Returns the names of a kernel and of everything that it can reach, according to the IR and not
  // the text. Returns nullopt if the IR has no such function.
  virtual std::optional<std::vector<std::string>> Reach(std::string_view kernel) = 0;

  // Whether the IR has this function. The text can have other functions, defined by inline
  // assembly.
  virtual bool IsInIr(std::string_view function) = 0;
};

// Each returned object refers to the arguments, which must not change while it is in use.
std::unique_ptr<StageText> TextOfMlir(mlir::Operation& module);
std::unique_ptr<StageText> TextOfLlvm(const llvm::Module& module, Locator& locator);
// `source` is the module that the assembly was generated from, or null if a hook wrote it.
std::unique_ptr<StageText> TextOfAssembly(const std::string& assembly, Syntax syntax,
                                          const llvm::Module* source, Locator& locator);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_POLICY_STAGE_TEXT_H_
