#ifndef KILN_SERVER_POOL_CPUS_H_
#define KILN_SERVER_POOL_CPUS_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace kiln {

// The CPUs that this process may really use: its affinity, capped by its cgroup's quota.
uint32_t UsableCpus();

// The lowest CPU quota of this process's cgroup (v1 or v2) and its parents, rounded up.
// Reads proc/self/cgroup and sys/fs/cgroup under `root`.
std::optional<uint32_t> CgroupCpuQuota(const std::filesystem::path& root);

}  // namespace kiln

#endif  // KILN_SERVER_POOL_CPUS_H_
