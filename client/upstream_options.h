// The options of MLIR's gpu-module-to-binary pass, as a request to Kiln.
#ifndef KILN_CLIENT_UPSTREAM_OPTIONS_H_
#define KILN_CLIENT_UPSTREAM_OPTIONS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kiln/v1/kiln.pb.h"

namespace kiln {

struct UpstreamOptions {
  std::string format = "fatbin";
  std::string opts;
  std::vector<std::string> libraries;
  std::string section;
  std::string toolkit;
};

inline constexpr char kToolkitWarning[] = "toolkit= is ignored: the server's own toolkit is used";

// Splits at `separators` outside quotes, braces and parentheses, and drops empty pieces.
absl::StatusOr<std::vector<std::string>> SplitOutsideQuotes(std::string_view text,
                                                            std::string_view separators);

// Returns `text` without the surrounding spaces and one surrounding pair of quotes or braces.
std::string Unquote(const std::string& text);

// Parses `key=value key={a value} l=a,b`, as mlir-opt does.
absl::StatusOr<UpstreamOptions> ParseUpstreamOptions(std::string_view text);

// Asks for EMIT_MLIR with the given format, assembler flags and section.
absl::Status ApplyUpstreamOptions(const UpstreamOptions& upstream, v1::Options& options);

}  // namespace kiln

#endif  // KILN_CLIENT_UPSTREAM_OPTIONS_H_
