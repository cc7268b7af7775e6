#include "server/service/policy_reload.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <re2/re2.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/descriptor.h"
#include "common/files.h"
#include "common/policy.h"
#include "server/base/log.h"

namespace kiln {
namespace {

constexpr Seconds kSettleTime{0.5};

// The kernel refuses a read lease on a file that is open for writing. Only the file's owner can ask
// for a lease, and some file systems have none, so false can also mean "unknown".
bool IsOpenForWriting(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct statfs system{};
  if (!file || fstatfs(file.get(), &system) != 0) return false;
  // Network file systems refuse a lease with the same error whenever their server has not delegated
  // the file to this machine.
  constexpr std::array<int64_t, 3> kRemote = {NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC};
  if (std::ranges::count(kRemote, system.f_type) > 0) return false;
  return fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

// Returns whether the text (protobuf text format or JSON) has a `hooks` list outside a comment.
bool HasHookList(const std::string& text) {
  return RE2::PartialMatch(text, RE2(R"((\A|[\r\n])[^#\r\n]*hooks"?\s*:?\s*\[)", RE2::Latin1));
}

}  // namespace

std::optional<absl::StatusOr<v1::Policy>> PolicyReload::Poll(bool rules_in_force) {
  if (IsOpenForWriting(path_)) {
    if (!std::exchange(logged_writer_, true)) {
      Log(Level::kWarning, "policy reload waits until the file is no longer open for writing");
    }
    last_text_.reset();
    return std::nullopt;
  }
  const absl::StatusOr<std::string> text = ReadFile(path_);
  if (!text.ok()) return text.status();
  if (std::exchange(last_text_, *text) != *text) settled_at_ = After(kSettleTime);
  if (Clock::now() < settled_at_) return std::nullopt;

  absl::StatusOr<v1::Policy> policy = ParsePolicy(*text, path_);
  if (rules_in_force && policy.ok() && policy->hooks().empty() && !HasHookList(*text)) {
    return absl::FailedPreconditionError(
        path_ + " has no hooks; to lift every rule, write `hooks: []` in it");
  }
  return policy;
}

}  // namespace kiln
