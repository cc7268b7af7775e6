// The paths on which the client and the daemon agree.
#ifndef KILN_COMMON_PATHS_H_
#define KILN_COMMON_PATHS_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace kiln {

// The running program, with symbolic links resolved.
std::filesystem::path ExecutablePath();

// The socket of this user's daemon for the installation whose programs are in
// `bin_dir`. Each installation has a socket of its own, so that two never replace
// each other's daemon.
//
// It lies in $XDG_RUNTIME_DIR/kiln, else in kiln-UID under $TMPDIR or /tmp. That
// directory is created, and it is an error if another user could reach into it.
absl::StatusOr<std::filesystem::path> DefaultSocketPath(
    const std::filesystem::path& bin_dir = ExecutablePath().parent_path());

}  // namespace kiln

#endif  // KILN_COMMON_PATHS_H_
