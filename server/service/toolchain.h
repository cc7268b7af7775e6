// The files that make up the toolchain.
#ifndef KILN_SERVER_SERVICE_TOOLCHAIN_H_
#define KILN_SERVER_SERVICE_TOOLCHAIN_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "server/compiler/task.pb.h"
#include "server/pool/worker.pb.h"

namespace kiln {

// Every *.bc in `directory`. A directory that does not exist holds none.
absl::StatusOr<task::DeviceLibraries> ReadDeviceLibraries(const std::filesystem::path& directory);

// A digest of the contents of this program (which holds LLVM, lld and nvPTXCompiler), of
// `libraries` and of `code`. Paths and times are no part of it.
absl::StatusOr<std::string> Fingerprint(const task::DeviceLibraries& libraries,
                                        const pool::SystemCode& code);

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_TOOLCHAIN_H_
