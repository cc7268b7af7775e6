// What --json prints. Each result is one line.
#ifndef KILN_CLIENT_CLI_JSON_H_
#define KILN_CLIENT_CLI_JSON_H_

#include <string>

#include "client/cli/job.h"

namespace kiln::cli {

std::string JobAsJson(const Job& job);

// Every field under its name in the proto. Unlike protobuf's own mapping, 64-bit
// counts are numbers, and CACHE_DISK is "disk".
std::string MessageAsJson(const google::protobuf::Message& message);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_JSON_H_
