// The command line of NVIDIA's ptxas.
#ifndef KILN_CLIENT_PTXAS_ARGUMENTS_H_
#define KILN_CLIENT_PTXAS_ARGUMENTS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln::ptxas {

struct Arguments {
  bool wants_help = false;
  bool wants_version = false;
  // A file, or "-" for standard input.
  std::string input;
  // PTX that was given on the command line, in place of `input`.
  std::optional<std::string> input_text;
  // Empty if the PTX is only to be checked.
  std::string output = "elf.o";
  // The request, complete except for its input.
  v1::CompileRequest request;
};

// Fails with INVALID_ARGUMENT, or with the reason why an options file cannot be read.
absl::StatusOr<Arguments> ParseArguments(const std::vector<std::string>& words);

}  // namespace kiln::ptxas

#endif  // KILN_CLIENT_PTXAS_ARGUMENTS_H_
