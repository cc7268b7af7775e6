#ifndef KILN_CLIENT_SPAWN_H_
#define KILN_CLIENT_SPAWN_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Starts `command` in `directory` (if not empty) and in a session of its own, with
// default signal handling. It gets `descriptors` as 0, 1, 2... and no others.
absl::StatusOr<pid_t> SpawnSession(std::vector<std::string> command,
                                   const std::vector<int>& descriptors,
                                   const std::string& directory);

// Waits for a child, and gives its status as waitpid does.
int WaitForChild(pid_t pid);

// Such as "exited with status 3" or "was killed by signal 9".
std::string DescribeExit(int wait_status);

}  // namespace kiln

#endif  // KILN_CLIENT_SPAWN_H_
