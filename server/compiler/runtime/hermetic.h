// Keeps LLVM, lld and nvPTXCompiler away from the machine that they run on.
//
// Left alone they read files that a module names (.incbin, omp.host_ir_filepath),
// put a source file's inode or mtime into their output, and print to the process's
// own streams. The link redirects the few functions that all of this goes through
// (`--wrap`, in CMakeLists.txt) to the current thread's `Enclosure`.
#ifndef KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_
#define KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_

#include <string>

#include "kiln/v1/kiln.pb.h"

// Has the link call the function so declared in place of `symbol`. CMakeLists.txt collects these
// from runtime/, and fails the build if nothing calls one any more.
#define KILN_REPLACES(symbol) asm("__wrap_" symbol)

namespace kiln {

using Files = google::protobuf::RepeatedPtrField<v1::File>;

// While one exists, it is all that its thread's LLVM sees of the world. They nest.
// Outside any, there are no files and output is dropped.
class Enclosure {
 public:
  explicit Enclosure(const Files* files = nullptr);
  ~Enclosure();
  Enclosure(const Enclosure&) = delete;
  Enclosure& operator=(const Enclosure&) = delete;

  const Files* const files;
  // What was written to llvm::outs(), and the start of what went to llvm::errs().
  std::string out;
  std::string err;

 private:
  Enclosure* const outer_;
};

// The entry of `files` with this name that holds content, or that holds an identity.
const v1::File* FindContent(const Files& files, std::string_view name);
const v1::File* FindIdentity(const Files& files, std::string_view name);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_
