#ifndef KILN_CLIENT_CLI_DIAGNOSTICS_H_
#define KILN_CLIENT_CLI_DIAGNOSTICS_H_

#include <string>
#include <string_view>

#include "kiln/v1/kiln.pb.h"

namespace kiln::cli {

// Formats a diagnostic as compilers usually do. The source line and a caret are shown only for a
// location in the input, whose name is `name` and whose text is `source`. No other file is opened.
std::string FormatDiagnostic(const v1::Diagnostic& diagnostic, const std::string& name,
                             std::string_view source, bool colour);

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_DIAGNOSTICS_H_
