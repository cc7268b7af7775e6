// Finds the files that an MLIR module names, without linking MLIR.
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
  // The name's position in the text, counted from 1. Both are 0 for bytecode.
  size_t line = 0;
  size_t column = 0;
};

// Each map is keyed by the name as the server reports it, converted to valid UTF-8.
struct NamedFiles {
  // From `link = [...]` and `omp.host_ir_filepath`.
  std::map<std::string, NamedFile> libraries;
  // From the locations of a module that has OpenMP operations.
  std::map<std::string, NamedFile> sources;
  bool has_openmp = false;
};

// Scans bytecode, or text outside its comments. Bytecode is not decoded far enough to tell what
// each string is for, so in a module with OpenMP every string counts as a possible name.
NamedFiles FindNamedFiles(std::string_view module);

}  // namespace kiln

#endif  // KILN_CLIENT_NAMED_FILES_H_
