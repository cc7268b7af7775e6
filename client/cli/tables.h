// The CLI's reports for people. Each is ready to print.
#ifndef KILN_CLIENT_CLI_TABLES_H_
#define KILN_CLIENT_CLI_TABLES_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// "disk" for the enumerator "CACHE_DISK".
std::string ShortName(const std::string& enumerator);

std::string FormatKernels(const std::string& input, const std::vector<v1::Output>& objects);
// Empty if no object was rejected.
std::string FormatRejected(const std::string& input, const v1::Result& result);
std::string FormatTimings(const std::string& input, const v1::Result& result);
std::string FormatStatus(const std::string& address, const v1::Info& info);
std::string FormatTargets(const v1::Toolchain& toolchain);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_TABLES_H_
