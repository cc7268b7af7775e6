#ifndef KILN_CLIENT_COMPILE_CALL_H_
#define KILN_CLIENT_COMPILE_CALL_H_

#include <grpcpp/client_context.h>

#include "client/client.h"
#include "kiln/v1/kiln.grpc.pb.h"

namespace kiln {

// Makes one Compile call: sends `request`, answers hook calls, and joins the chunks of the
// response. Overwrites `compilation`, which is valid only if the status is OK.
grpc::Status RunCompileCall(v1::Compiler::Stub& stub, grpc::ClientContext& context,
                            const v1::CompileMessage& request, const CallOptions& options,
                            Compilation& compilation);

}  // namespace kiln

#endif  // KILN_CLIENT_COMPILE_CALL_H_
