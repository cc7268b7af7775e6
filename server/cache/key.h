// The one place that builds cache keys. A key covers whole serialized messages, so a
// field that is added to one is covered without a change here.
#ifndef KILN_SERVER_CACHE_KEY_H_
#define KILN_SERVER_CACHE_KEY_H_

#include <initializer_list>
#include <string>
#include <string_view>

namespace kiln {

// The 32 bytes of a SHA-256 digest.
using Key = std::string;

// The digest of the parts joined.
Key Sha256(std::initializer_list<std::string_view> parts);

// `job` is a serialized `task::Task` that holds only the job.
Key JobKey(std::string_view fingerprint, std::string_view job);

// `task` is a serialized `task::Task` that holds no job. The key of a request is that of
// its Split.
Key TaskKey(const Key& job, std::string_view task);

}  // namespace kiln

#endif  // KILN_SERVER_CACHE_KEY_H_
