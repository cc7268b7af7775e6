// The vendors' device libraries, cut down to what this compiler has been asked for.
//
// Opening a whole library takes longer than compiling a small kernel. A slice is a copy of a
// library with only the functions that have been needed so far, and everything that they use. It
// keeps the library's order, so linking it produces exactly the same code as linking the whole
// library.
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

  // Returns the whole library as a lazily loaded module in `context`.
  llvm::Expected<std::unique_ptr<llvm::Module>> OpenWhole(const std::string& name,
                                                          llvm::LLVMContext& context);

  // Like `OpenWhole`, but may return a slice that has at least the functions that `user` declares.
  llvm::Expected<std::unique_ptr<llvm::Module>> OpenFor(const std::string& name,
                                                        const llvm::Module& user);

  // Rebuilds the slice of each library for which `OpenFor` had to fall back to the whole library.
  void Refresh();

 private:
  struct Library {
    const std::string* whole = nullptr;
    // The names that the library defines. Empty until the library is first opened.
    llvm::StringSet<> defined;
    llvm::StringSet<> wanted;
    // Bitcode that defines all of `wanted`, or empty if the slice must be rebuilt.
    std::string slice;
  };

  std::map<std::string, Library> libraries_;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_LIBRARY_SLICES_H_
