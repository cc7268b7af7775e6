// `kiln opt --split-input-file`: one file that holds several modules between marker lines.
#ifndef KILN_CLIENT_CLI_CHUNKS_H_
#define KILN_CLIENT_CLI_CHUNKS_H_

#include <functional>
#include <string>
#include <string_view>

#include "client/cli/invocation.h"
#include "client/client.h"

namespace kiln::cli {

// Compiles each chunk of `source` to MLIR text with `send`, and combines the results. A chunk that
// fails does not stop the rest. Line numbers in diagnostics refer to the whole source.
absl::StatusOr<Compilation> CompileChunks(
    std::string_view source, const SplitMarkers& markers,
    const std::function<absl::StatusOr<Compilation>(std::string)>& send);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_CHUNKS_H_
