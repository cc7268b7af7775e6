// Isolates LLVM, lld and nvPTXCompiler from the files and standard streams of the server.
//
// By default they read files that a module names (.incbin, omp.host_ir_filepath), put a source
// file's inode or mtime into their output, and print to the process's standard streams. The linker
// redirects the few functions through which they do this (`--wrap`, in CMakeLists.txt) to the
// current thread's `Enclosure`.
#ifndef KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_
#define KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_

#include <string>

#include "kiln/v1/kiln.pb.h"

// Makes the linker call the declared function instead of `symbol`. CMakeLists.txt collects the uses
// of this macro in runtime/, and fails the build if a replaced symbol is no longer called.
#define KILN_REPLACES(symbol) asm("__wrap_" symbol)

namespace kiln {

using Files = google::protobuf::RepeatedPtrField<v1::File>;

// While an Enclosure exists, LLVM on its thread sees only `files`, and its output is captured here.
// Enclosures can be nested. Outside any of them, no file exists and output is discarded.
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

// Return the entry of `files` with this name that holds the file's content or its identity,
// respectively, or null.
const v1::File* FindContent(const Files& files, std::string_view name);
const v1::File* FindIdentity(const Files& files, std::string_view name);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_HERMETIC_H_
