#include "common/spawn.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/descriptor.h"

namespace kiln {

absl::StatusOr<pid_t> Spawn(std::vector<std::string> command, const SpawnOptions& options) {
  const std::string& program = options.program.empty() ? command[0] : options.program;
  const int count = static_cast<int>(options.descriptors.size());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // First copy each descriptor to a number above the final ones, so that moving one into place
  // cannot overwrite another.
  std::vector<Descriptor> copies;
  for (int i = 0; i < count; ++i) {
    copies.emplace_back(fcntl(options.descriptors[i], F_DUPFD_CLOEXEC, count));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), i);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);
  if (!options.directory.empty())
    posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : options.blocked_signals) sigaddset(&signals, signal);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  constexpr short kSignalFlags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
  posix_spawnattr_setflags(&attributes,
                           options.own_session ? kSignalFlags | POSIX_SPAWN_SETSID : kSignalFlags);

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  char* no_variables = nullptr;
  char** environment = options.empty_environment ? &no_variables : environ;
  pid_t pid = 0;
  const int error = copies.back() ? posix_spawn(&pid, program.c_str(), &actions, &attributes,
                                                argv.data(), environment)
                                  : EMFILE;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return absl::ErrnoToStatus(error, "cannot run '" + program + "'");
  return pid;
}

int WaitForChild(pid_t pid) {
  // If the wait itself fails, the child must not seem to have succeeded.
  int status = W_EXITCODE(127, 0);
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

std::string DescribeExit(int wait_status) {
  if (!WIFSIGNALED(wait_status))
    return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  if (sigabbrev_np(signal) == nullptr) return absl::StrCat("was killed by signal ", signal);
  return absl::StrCat("was killed by signal SIG", sigabbrev_np(signal), " (", sigdescr_np(signal),
                      ")");
}

}  // namespace kiln
