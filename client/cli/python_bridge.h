// The client library, as a child process of the Python package.
//
// A process keeps gRPC and Protobuf out of Python, where they would clash with the copies in grpcio
// and Triton and would not survive a fork. It also suits every version of Python.
//
// The bridge serves one call at a time on its standard streams. A message is a line of JSON, whose
// `sizes` are those of the byte strings that follow it. Python sends
//   {"method": "compile", "client": {...}, "request": {...}, "directory", "libraries", "policies"}
// with the input, then the text of each policy that is not a file; or {"method": "status",
// "client"}. The bridge answers {"result": ...} with the data of the objects and dumps, or
// {"error", "code"}. Before that it can send any number of {"hook": ...} with a stage's output, and
// waits for each to be answered by {"reject": ...}, or by {} with or without a replacement.
#ifndef KILN_CLIENT_CLI_PYTHON_BRIDGE_H_
#define KILN_CLIENT_CLI_PYTHON_BRIDGE_H_

#include "client/cli/session.h"

namespace kiln::cli {

// Ends the process as soon as Python closes its standard input, which cancels the call under way.
[[noreturn]] void ServePython(ClientPool& clients);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_PYTHON_BRIDGE_H_
