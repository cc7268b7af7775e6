// The paths on which the client and the daemon agree.
#ifndef KILN_COMMON_PATHS_H_
#define KILN_COMMON_PATHS_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace kiln {

// The running program, with symbolic links resolved.
std::filesystem::path ExecutablePath();

// Returns the socket of this user's daemon for the installation whose programs are in `bin_dir`.
// Each installation has a separate socket, so that two installations never replace each other's
// daemon.
//
// The socket is in $XDG_RUNTIME_DIR/kiln, or else in kiln-UID under $TMPDIR or /tmp. This creates
// that directory, and fails if another user has access to it.
absl::StatusOr<std::filesystem::path> DefaultSocketPath(
    const std::filesystem::path& bin_dir = ExecutablePath().parent_path());

}  // namespace kiln

#endif  // KILN_COMMON_PATHS_H_
