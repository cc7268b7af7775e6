#include "client/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "common/descriptor.h"

namespace kiln {

absl::StatusOr<pid_t> SpawnSession(std::vector<std::string> command,
                                   const std::vector<int>& descriptors,
                                   const std::string& directory) {
  const int count = static_cast<int>(descriptors.size());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Copies above the final numbers, so that placing one does not overwrite another.
  std::vector<Descriptor> copies;
  for (int i = 0; i < count; ++i) {
    copies.emplace_back(fcntl(descriptors[i], F_DUPFD_CLOEXEC, count));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), i);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
  if (!directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, directory.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  pid_t pid = 0;
  const int error = copies.back()
                        ? posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), environ)
                        : EMFILE;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run '" + command[0] + "'");
  return pid;
}

int WaitForChild(pid_t pid) {
  // If the wait itself fails, the child must not seem to have succeeded.
  int status = W_EXITCODE(127, 0);
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

std::string DescribeExit(int wait_status) {
  return WIFSIGNALED(wait_status)
             ? "was killed by signal " + std::to_string(WTERMSIG(wait_status))
             : "exited with status " + std::to_string(WEXITSTATUS(wait_status));
}

}  // namespace kiln
