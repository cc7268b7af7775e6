#ifndef KILN_COMMON_SPAWN_H_
#define KILN_COMMON_SPAWN_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

struct SpawnOptions {
  // The child receives these as descriptors 0, 1, 2 and so on, and inherits no others.
  std::vector<int> descriptors;
  // The child's working directory. If empty, it is inherited.
  std::string directory;
  // The file to run, if that is not the command's first word.
  std::string program;
  // Starts the child in a new session, so that it does not receive signals sent to the parent's
  // terminal or process group.
  bool own_session = true;
  bool empty_environment = false;
  // The child starts with these blocked, and with the default action for every signal.
  std::vector<int> blocked_signals;
};

// Starts a program. PATH is not searched.
absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, const SpawnOptions& options);

// Waits for a child, and returns its status in the format of waitpid.
int WaitForChild(pid_t pid);

// Such as "exited with status 3" or "was killed by signal SIGKILL (Killed)".
std::string DescribeExit(int wait_status);

}  // namespace kiln

#endif  // KILN_COMMON_SPAWN_H_
