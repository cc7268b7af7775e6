#include "server/pool/sandbox.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "common/descriptor.h"

namespace kiln {
namespace {

// Uses Landlock to deny every kind of file access that the kernel can restrict. Returns Landlock's
// ABI version, or 0 if the kernel does not offer it.
int DenyFiles() {
  const auto abi = static_cast<int>(
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION));
  if (abi < 1) return 0;
  // The number of file system rights in ABI versions 1 to 5.
  constexpr std::array kRights = {13, 14, 15, 15, 16};
  const int rights = kRights[std::min<size_t>(abi, kRights.size()) - 1];
  const landlock_ruleset_attr handled{.handled_access_fs = (uint64_t{1} << rights) - 1};
  const Descriptor ruleset(
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  return ruleset && syscall(SYS_landlock_restrict_self, ruleset.get(), 0) == 0 ? abi : 0;
}

// clang-format off
constexpr std::array kAllowed = {
    // Memory.
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise),
    // Descriptors that are open already.
    SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(pread64), SCMP_SYS(write), SCMP_SYS(writev),
    SCMP_SYS(pwrite64), SCMP_SYS(lseek), SCMP_SYS(fstat), SCMP_SYS(close),
    SCMP_SYS(dup), SCMP_SYS(dup2), SCMP_SYS(dup3), SCMP_SYS(recvfrom), SCMP_SYS(sendmsg),
    // Threads.
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
    SCMP_SYS(sched_getaffinity), SCMP_SYS(getcpu), SCMP_SYS(gettid), SCMP_SYS(getpid),
    SCMP_SYS(exit), SCMP_SYS(exit_group),
    // Signal handlers.
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),
    // Time, usage and randomness.
    SCMP_SYS(clock_gettime), SCMP_SYS(clock_getres), SCMP_SYS(gettimeofday), SCMP_SYS(time),
    SCMP_SYS(times), SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep), SCMP_SYS(getrusage),
    SCMP_SYS(getrlimit), SCMP_SYS(sysinfo), SCMP_SYS(getrandom)};

// These calls are told that the path does not exist.
constexpr std::array kNotFound = {
    SCMP_SYS(open), SCMP_SYS(openat), SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(newfstatat),
    SCMP_SYS(statx), SCMP_SYS(statfs), SCMP_SYS(access), SCMP_SYS(faccessat),
    SCMP_SYS(faccessat2), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getcwd)};
// clang-format on

// Any system call that is not named here fails with EPERM.
bool FilterSystemCalls() {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
  if (filter == nullptr) return false;
  bool ok = true;
  const auto add = [&](uint32_t action, int call, std::initializer_list<scmp_arg_cmp> when = {}) {
    ok &= seccomp_rule_add_array(filter, action, call, when.size(), when.begin()) == 0;
  };
  const auto equals = [](unsigned argument, uint64_t value) {
    return scmp_arg_cmp{argument, SCMP_CMP_EQ, value, 0};
  };
  for (const int call : kAllowed) add(SCMP_ACT_ALLOW, call);
  for (const int call : kNotFound) add(SCMP_ACT_ERRNO(ENOENT), call);
  // Threads are allowed and processes are not. A filter cannot read the flags of clone3, so that
  // call fails with ENOSYS, which makes glibc use clone instead.
  add(SCMP_ACT_ALLOW, SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD}});
  add(SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3));
  add(SCMP_ACT_ALLOW, SCMP_SYS(tgkill), {equals(0, getpid())});
  add(SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), {equals(0, 0), equals(2, 0)});
  add(SCMP_ACT_ALLOW, SCMP_SYS(prctl), {equals(0, PR_SET_NAME)});
  for (const int command : {F_GETFD, F_SETFD, F_GETFL}) {
    add(SCMP_ACT_ALLOW, SCMP_SYS(fcntl), {equals(1, command)});
  }
  // Unless told otherwise, some kernels slow a filtered process with a Spectre mitigation
  // that protects only secrets within the process. A worker holds none.
  seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
  ok = ok && seccomp_load(filter) == 0;
  seccomp_release(filter);
  return ok;
}

}  // namespace

std::string ConfineThisProcess() {
  // When memory runs out, the kernel should kill a worker and not the daemon.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const int landlock = DenyFiles();
  const bool seccomp = FilterSystemCalls();
  return absl::StrCat(landlock ? absl::StrCat("Landlock ABI ", landlock) : "no Landlock", ", ",
                      seccomp ? "seccomp" : "no seccomp");
}

}  // namespace kiln
