#include "server/pool/cpus.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Returns the cgroup's CPU quota, or nullopt if it is unlimited ("max" in v2, -1 in v1).
std::optional<uint32_t> QuotaOf(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

}  // namespace

std::optional<uint32_t> CgroupCpuQuota(const fs::path& root) {
  std::optional<uint32_t> lowest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // ID:CONTROLLERS:PATH, with no controllers in v2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !absl::StrContains("," + fields[1] + ",", ",cpu,")) continue;
    const fs::path mount = root / "sys/fs/cgroup" / fields[1];
    // Walk all the way up to the mount point, because in a container that is often the process's
    // own cgroup.
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      const std::optional<uint32_t> quota = QuotaOf(mount / group);
      if (quota && (!lowest || *quota < *lowest)) lowest = quota;
      if (group.empty()) break;
    }
  }
  return lowest;
}

uint32_t UsableCpus() {
  cpu_set_t allowed;
  const uint32_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::max(1U, std::thread::hardware_concurrency());
  return std::min(cpus, CgroupCpuQuota("/").value_or(cpus));
}

}  // namespace kiln
