#ifndef KILN_CLIENT_COMPILE_CALL_H_
#define KILN_CLIENT_COMPILE_CALL_H_

#include <grpcpp/client_context.h>

#include "client/client.h"
#include "kiln/v1/kiln.grpc.pb.h"

namespace kiln {

// One Compile call: sends `request`, answers hooks, and joins the pieces of the
// response. Replaces `compilation`, which means nothing unless the status is OK.
grpc::Status RunCompileCall(v1::Compiler::Stub& stub, grpc::ClientContext& context,
                            const v1::CompileMessage& request, const CallOptions& options,
                            Compilation& compilation);

}  // namespace kiln

#endif  // KILN_CLIENT_COMPILE_CALL_H_
