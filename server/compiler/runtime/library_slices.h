// The vendors' device libraries, cut down to what this compiler has been asked for.
//
// Opening a whole library takes longer than compiling a small kernel. A slice
// keeps the functions asked for so far and all that they use, in the library's
// own order, so the linker takes from it exactly what it would from the whole.
#ifndef KILN_SERVER_COMPILER_RUNTIME_LIBRARY_SLICES_H_
#define KILN_SERVER_COMPILER_RUNTIME_LIBRARY_SLICES_H_

#include <map>
#include <memory>
#include <string>

#include "llvm/ADT/StringSet.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "server/compiler/task.pb.h"

namespace kiln {

class LibrarySlices {
 public:
  explicit LibrarySlices(const task::DeviceLibraries& libraries);

  bool Has(const std::string& name) const { return libraries_.contains(name); }

  // A lazily read module, in `context`, with all that the library defines.
  llvm::Expected<std::unique_ptr<llvm::Module>> OpenWhole(const std::string& name,
                                                          llvm::LLVMContext& context);

  // The same, with at least what `user` declares.
  llvm::Expected<std::unique_ptr<llvm::Module>> OpenFor(const std::string& name,
                                                        const llvm::Module& user);

  // Cuts new slices where `OpenFor` had to use a whole library.
  void Refresh();

 private:
  struct Library {
    const std::string* whole = nullptr;
    // Empty until the library is first opened.
    llvm::StringSet<> defined;
    llvm::StringSet<> wanted;
    // Empty, or holds all of `wanted`.
    std::string slice;
  };

  std::map<std::string, Library> libraries_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_LIBRARY_SLICES_H_
