// The CLI's human-readable reports. The Format functions return text that is safe to print.
#ifndef KILN_CLIENT_CLI_TABLES_H_
#define KILN_CLIENT_CLI_TABLES_H_

#include <string>
#include <vector>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

using Rows = std::vector<std::vector<std::string>>;

// Aligns the first `text_columns` columns to the left, and the rest to the right. Unlike the
// reports below, the result must still be passed through `Printable`.
std::string Table(const Rows& rows, size_t text_columns);

// "disk" for the enumerator "CACHE_DISK".
std::string ShortName(const std::string& enumerator);

std::string FormatTimings(const std::string& input, const v1::Result& result);
std::string FormatCacheKeys(const std::string& input, const v1::Result& result);
std::string FormatStatus(const std::string& address, const v1::Info& info);
std::string FormatTargets(const v1::Toolchain& toolchain);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_TABLES_H_
