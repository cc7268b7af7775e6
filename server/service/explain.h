// Describes what went into a cache key, for `CompileRequest.explain`.
#ifndef KILN_SERVER_SERVICE_EXPLAIN_H_
#define KILN_SERVER_SERVICE_EXPLAIN_H_

#include <string>

#include "server/cache/key.h"
#include "server/compiler/task.pb.h"

namespace kiln {

// Lists the parts of the key: first `scope`, then each field of `message` that is set.
v1::CacheKey ExplainKey(const std::string& level, const Key& key, v1::CacheTier tier,
                        const std::string& scope_name, const Key& scope,
                        const google::protobuf::Message& message);

// `task` is a serialized `task::Task` with the job and the Split.
v1::CacheKey ExplainRequest(const Key& key, v1::CacheTier tier, const std::string& fingerprint,
                            const std::string& task);

}  // namespace kiln

#endif  // KILN_SERVER_SERVICE_EXPLAIN_H_
