// The one place that builds cache keys. A key covers whole serialized messages, so a field that is
// added to a message is covered without a change here. This file also removes the fields that each
// level of the cache must ignore.
#ifndef KILN_SERVER_CACHE_KEY_H_
#define KILN_SERVER_CACHE_KEY_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "server/compiler/task.pb.h"

namespace kiln {

// The 32 bytes of a SHA-256 digest.
using Key = std::string;

// Returns the digest of the concatenation of `parts`.
Key Sha256(std::initializer_list<std::string_view> parts);

// The digests from which all keys of one request are derived. A scope is empty if the results that
// would use it are not cached.
struct KeyScopes {
  // Covers the whole job.
  Key request;
  // Covers the job except for its budgets, for tasks that do not depend on them.
  Key task;
  // Covers only the toolchain.
  Key assembly;
};

// `plain` is a serialized `task::Task` that holds all of the job except the two policies, which are
// passed in `policies`.
KeyScopes JobScopes(std::string_view fingerprint, std::string_view plain, task::Job policies);

Key AssemblyScope(std::string_view fingerprint);

// `task` is a serialized `task::Task` that holds no job, or a `task::Assembly`. The key of a
// request is that of its Split. An empty scope gives an empty key.
Key TaskKey(const Key& scope, std::string_view task);

// Returns `unit` without its module's name, so that identical modules have the same key.
task::Unit WithoutName(task::Unit unit);

// A serialized `task::Task` that holds only the unit.
std::string UnitTask(task::Unit unit);

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_KEY_H_
