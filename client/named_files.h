// Which files an MLIR module names, found without MLIR.
#ifndef KILN_CLIENT_NAMED_FILES_H_
#define KILN_CLIENT_NAMED_FILES_H_

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace kiln {

struct NamedFile {
  // The name's bytes, which need not be UTF-8.
  std::string path;
  // Where the name stands in a text, from 1. Both are 0 in bytecode.
  size_t line = 0;
  size_t column = 0;
};

// Each map is keyed by the name as a server gives it: in valid UTF-8.
struct NamedFiles {
  // From `link = [...]` and `omp.host_ir_filepath`.
  std::map<std::string, NamedFile> libraries;
  // From the locations of a module that has OpenMP operations.
  std::map<std::string, NamedFile> sources;
  bool has_openmp = false;
};

// Reads text, outside its comments, or bytecode. Bytecode is not decoded far enough
// to tell what each string is for, so with OpenMP all count as possible names.
NamedFiles FindNamedFiles(std::string_view module);

}  // namespace kiln

#endif  // KILN_CLIENT_NAMED_FILES_H_
